"""An S3 server on loopback, which can be made to fail, and the variables that lead a client to it and nowhere else."""

import contextlib
import logging
import threading
import urllib.request
import uuid

from habitus.core.environ import variables
from habitus.core.paths import location, relative

_SLOW_DOWN = b"<Error><Code>ServiceUnavailable</Code><Message>Please come back later.</Message></Error>"
_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class S3:
    """`fault` gets each request's method and path. It may say that it is `refused` or `denied`, or carried out with
    its answer `lost`, or `unconditional`."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._moto, self._turn = DomainDispatcherApplication(lambda _: create_backend_app("s3")), threading.Lock()
        self.endpoint, self.fault = None, lambda method, path: None

    def __call__(self, request, respond):
        fault = self.fault(request["REQUEST_METHOD"], request["PATH_INFO"])
        if fault == "unconditional":
            request.pop("HTTP_IF_NONE_MATCH", None)
        if fault not in ("refused", "denied"):
            with self._turn:  # moto's test of a condition and its write are two steps.
                answer = [*self._moto(request, respond if fault != "lost" else lambda *_: None)]
            if fault != "lost":
                return answer
        respond("403 Forbidden" if fault == "denied" else "503 Service Unavailable", [("Connection", "close")])
        return [] if request["REQUEST_METHOD"] == "HEAD" else [_DENIED if fault == "denied" else _SLOW_DOWN]

    def bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:8]}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{self.endpoint}/{name}", method="PUT")).close()
        return location(f"s3://{name}")


@contextlib.contextmanager
def s3_server():
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, s3 := S3(), threaded=True)
    s3.endpoint = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    settings = {
        "AWS_ENDPOINT_URL": s3.endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "no_proxy": "127.0.0.1",
    }
    try:
        with variables(settings):
            yield s3
    finally:
        server.shutdown()


def download(folder, to):
    """As `aws s3 sync` would."""
    for file in folder.rglob("*"):
        (copy := to / relative(file, folder)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    return to
