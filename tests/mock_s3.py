"""moto's S3 on loopback, which can go away and come back."""

import logging
import threading

import boto3
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

BUCKET = "bucket"


def moto_app():
    """moto names its reply to a finished upload differently from S3, and pyarrow checks the name."""
    app = DomainDispatcherApplication(create_backend_app)

    def serve(environ, start_response):
        def start(status, headers, *rest):
            return start_response(status, [h for h in headers if h[0].lower() != "content-length"], *rest)

        if environ["REQUEST_METHOD"] != "POST" or "uploadId" not in environ["QUERY_STRING"]:
            return app(environ, start_response)
        return [b"".join(app(environ, start)).replace(b"UploadResponse", b"UploadResult")]

    return serve


class MockS3:
    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.app, self.is_away = moto_app(), lambda request: False
        self.server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server.port}",
            "AWS_ACCESS_KEY_ID": "simulated",
            "AWS_SECRET_ACCESS_KEY": "simulated-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def make_bucket(self):
        """Call with `environment` in force."""
        self.client = boto3.client("s3")
        self.client.create_bucket(Bucket=BUCKET)

    def stored(self):
        """The bucket's objects by key, straight from moto's memory."""
        keys = self._backend.buckets[BUCKET].keys
        return {key: keys[key] for key in list(keys) if not key.endswith("/")}

    def store(self, key, content):
        self._backend.put_object(BUCKET, key, content)

    @property
    def _backend(self):
        return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]

    def _serve(self, environ, start_response):
        if self.is_away(environ):
            start_response("503 Service Unavailable", [("Content-Length", "0"), ("Connection", "close")])
            return []
        return self.app(environ, start_response)
