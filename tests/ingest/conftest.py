"""A local S3-compatible server."""

import gzip

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.support.log_files import READS_HEADER


@pytest.fixture(scope="session")
def s3_endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3_client(s3_endpoint, monkeypatch, tmp_path):
    """Also sets dummy credentials in the environment, and disables every other credential provider."""
    environment = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ENDPOINT_URL_S3": s3_endpoint,
        "AWS_ENDPOINT_URL_STS": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "from-environment",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3", endpoint_url=s3_endpoint)
    client.create_bucket(Bucket="logs")
    return client


@pytest.fixture
def put_read(s3_client):
    def put_object(key, article):
        s3_client.put_object(
            Bucket="logs", Key=key, Body=gzip.compress(f"{READS_HEADER}\nu,{article},2024-03-01\n".encode(), mtime=0)
        )

    return put_object
