# The image of every Airflow service in docker-compose.yaml, with the versions that `make test-cluster` runs.
FROM python:3.11-slim

COPY pyproject.toml README.md constraints.txt /src/
COPY plugins/rowgate /src/plugins/rowgate
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[cluster]'

# Any user in group 0 may use the home, so a worker can run as the owner of a mounted folder.
ENV AIRFLOW_HOME=/opt/airflow HOME=/opt/airflow USER=airflow
RUN useradd --uid 50000 --gid 0 --home-dir /opt/airflow airflow \
    && mkdir /opt/airflow \
    && echo '{"admin": "admin"}' > /opt/airflow/simple_auth_manager_passwords.json.generated \
    && chmod -R g+w /opt/airflow
USER airflow
WORKDIR /opt/airflow
