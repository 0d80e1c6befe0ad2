"""Stand-in servers for S3, Azure's blobs and GCS, each with one empty bucket. The clients are the real ones."""

import base64
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dev import LOCAL
from dev.processes import HOST, Command, free_port, listens, program, run, started

PROGRAMS = LOCAL / "cluster/bin"  # `make test-cluster` installs it
BUCKET = "rowgate"
# Left to themselves, the clients would ask the cloud that they run in for credentials.
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}
_AZURITE = "azurite@3.37.0"


@contextmanager
def s3_server(folder: Path) -> Iterator[str]:
    """SeaweedFS with one empty bucket. Gives the Airflow connection that reaches it."""
    weed, key, secret = program("weed", "seaweedfs"), "rowgate", secrets.token_hex(16)
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3").mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command: Command = [
        weed,
        "server",
        "-dir=s3",
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        "-s3",
        "-s3.config=s3.json",
    ]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=32"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with started(command, folder / "seaweedfs.log", cwd=folder) as process:
        process.wait_until(lambda: listens(ports["s3.port"]))
        master = f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"
        run([weed, "shell", master], input=f"s3.bucket.create -name {BUCKET}", timeout=60)
        extra = {"endpoint_url": f"http://{HOST}:{ports['s3.port']}", "region_name": "us-east-1"}
        yield json.dumps({"conn_type": "aws", "login": key, "password": secret, "extra": extra})


@contextmanager
def azure_server(folder: Path) -> Iterator[dict[str, Any]]:
    """Azurite. Gives the arguments of adlfs's filesystem."""
    npm, home, port = program("npm", "nodejs"), LOCAL / _AZURITE, free_port()
    key, azurite = base64.b64encode(secrets.token_bytes(32)).decode(), home / "node_modules/.bin/azurite-blob"
    environment = os.environ | {"PATH": f"{npm.parent}:{os.environ['PATH']}", "AZURITE_ACCOUNTS": f"rowgate:{key}"}
    if not azurite.exists():
        run(
            [npm, "install", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", _AZURITE], env=environment
        )
    command: Command = [azurite, "--blobHost", HOST, "--blobPort", str(port), "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    with started(command, folder / "azurite.log", env=environment, cwd=folder) as process:
        process.wait_until(lambda: listens(port))
        text = f"AccountName=rowgate;AccountKey={key};BlobEndpoint=http://{HOST}:{port}/rowgate"
        create = "import adlfs, sys; adlfs.AzureBlobFileSystem(connection_string=sys.argv[1]).mkdir(sys.argv[2])"
        run([PROGRAMS / "python", "-c", create, text, BUCKET])
        yield {"connection_string": text}


@contextmanager
def gcs_server(folder: Path) -> Iterator[dict[str, Any]]:
    """Gives the arguments of gcsfs's filesystem."""
    port = free_port()
    command: Command = [PROGRAMS / "gcp-storage-emulator", "start", f"--host={HOST}", f"--port={port}", "--in-memory"]
    with started([*command, f"--default-bucket={BUCKET}"], folder / "gcs.log", cwd=folder) as process:
        process.wait_until(lambda: listens(port))
        yield {"token": "anon", "project": "rowgate", "endpoint_url": f"http://{HOST}:{port}"}
