# Airflow on Celery workers that share no disk, with the examples and all that they connect to.
#
#   docker compose up --build --wait
#
# Airflow is at http://127.0.0.1:8080 (admin / admin) and the caught mail at http://127.0.0.1:8025.
# The passwords here are for trying rowgate out. See docs/deployment.md.

name: rowgate

x-checks: &checks
  interval: 10s
  timeout: 20s
  retries: 12
  start_period: 30s

x-airflow: &airflow
  build: {context: ., dockerfile: dev/compose/Dockerfile}
  environment:
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET:-for-trying-rowgate-out-on-one-machine-only-never-for-real-data-0000}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_SECRET:-for-trying-rowgate-out-on-one-machine-only-never-for-real-data-0000}
    AIRFLOW__CELERY__BROKER_URL: redis://redis:6379/0
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:airflow@postgres/airflow
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__FERNET_KEY: "" # else each container would make up its own
    AIRFLOW__CORE__HOSTNAME_CALLABLE: airflow.utils.net.get_host_ip_address
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:airflow@postgres/airflow
    AIRFLOW_CONN_SHOP: mysql://shop:shop@mysql/shop
    AIRFLOW_CONN_SMTP_DEFAULT: >-
      {"conn_type": "smtp", "host": "mail", "port": 1025,
      "extra": {"from_email": "rowgate@example.com", "disable_ssl": true, "disable_tls": true}}
    AIRFLOW_CONN_STORE: >-
      {"conn_type": "aws", "login": "rowgate", "password": "rowgate",
      "extra": {"endpoint_url": "http://s3:8333", "region_name": "us-east-1"}}
    AIRFLOW_CONN_WAREHOUSE: postgres://airflow:airflow@postgres/postgres
    ROWGATE_STAGING: s3://store@rowgate/staging
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./include/config:/opt/airflow/include/config:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  migrate:
    <<: *airflow
    command: airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/version')"]

  scheduler:
    <<: *airflow
    command: airflow scheduler
    healthcheck: {<<: *checks, test: airflow jobs check --job-type SchedulerJob --local}

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck: {<<: *checks, test: airflow jobs check --job-type DagProcessorJob --local}

  worker: &worker
    <<: *airflow
    command: airflow celery worker
    scale: 2
    healthcheck:
      <<: *checks
      test: celery --broker redis://redis:6379/0 inspect ping --destination "celery@$$(hostname)"
    depends_on:
      api-server: {condition: service_healthy}
      mail: {condition: service_healthy}
      mysql: {condition: service_healthy}
      s3: {condition: service_healthy}

  # The examples load SQLite files, so they name a queue that only this worker serves.
  sqlite-worker:
    <<: *worker
    command: airflow celery worker --queues sqlite
    scale: 1
    user: "${AIRFLOW_UID:-1000}:0" # the owner of include/config, where it writes those files
    volumes:
      - ./dags:/opt/airflow/dags:ro
      - ./include/config:/opt/airflow/include/config

  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: airflow, POSTGRES_PASSWORD: airflow}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:15432:5432"]
    healthcheck: {<<: *checks, test: pg_isready --host 127.0.0.1 --username airflow}

  redis:
    image: redis:7.2
    healthcheck: {<<: *checks, test: redis-cli ping}

  mysql:
    image: mysql:8.4
    environment: {MYSQL_DATABASE: shop, MYSQL_USER: shop, MYSQL_PASSWORD: shop, MYSQL_RANDOM_ROOT_PASSWORD: "yes"}
    volumes:
      - mysql:/var/lib/mysql
      - ./include/config/customers/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    ports: ["127.0.0.1:13306:3306"]
    healthcheck: {<<: *checks, test: "mysql -h 127.0.0.1 -u shop -pshop -e 'SELECT 1 FROM shop.customers'"}

  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024
    environment: {AWS_ACCESS_KEY_ID: rowgate, AWS_SECRET_ACCESS_KEY: rowgate}
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: # healthy once the bucket is there
      <<: *checks
      test: >-
        echo s3.bucket.list | weed shell -master=s3:9333 | grep -q rowgate
        || { echo 's3.bucket.create -name rowgate' | weed shell -master=s3:9333; false; }

  mail:
    image: axllent/mailpit:v1.27
    ports: ["127.0.0.1:8025:8025"]
    healthcheck: {<<: *checks, test: [CMD, /mailpit, readyz]}

volumes:
  mysql:
  postgres:
  s3:
