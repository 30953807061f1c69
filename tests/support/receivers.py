"""Scripted systems that Readroom sends to, on loopback and in this process."""

import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest.mock import patch

import hl7
from pynetdicom import AE, _config, evt
from pynetdicom.sop_class import Verification

from services.reporting.sending.c_store import SOP_CLASSES


def output_of(dataset):
    if dataset.SOPClassUID == SOP_CLASSES["slices"] and "ImagePositionPatient" in dataset:
        return "slices"
    return next(output for output, sop_class in SOP_CLASSES.items() if sop_class == dataset.SOPClassUID)


@contextmanager
def scripted_pacs(*, accepts=tuple(SOP_CLASSES), script=None, port=0, callers=(), tls=None, syntax=None):
    """`script` gives each output its first answers: a status, "abort" or "stall". After those, it is stored."""
    pacs = SimpleNamespace(stored=[], proposals=[], over=threading.Event(), stalled=threading.Event(), deaf=False)
    script = {output: list(answers) for output, answers in (script or {}).items()}

    def store(event):
        answers = script.get(output_of(event.dataset))
        answer = answers.pop(0) if answers else 0
        if answer == "abort":
            event.assoc.abort()
        elif answer == "stall":
            pacs.stalled.set()
            pacs.over.wait(120)
        elif answer in (0, 0xB000):
            event.dataset.file_meta = event.file_meta
            pacs.stored.append(event.dataset)
        return 0xA700 if isinstance(answer, str) else answer

    def heard(event):
        if pacs.deaf and event.data[0] == 4:  # the first PDU of data
            pacs.over.wait(120)

    def proposed(event):
        pacs.proposals.append([context.abstract_syntax for context in event.assoc.requestor.requested_contexts])

    entity = AE("PACS")
    entity.require_calling_aet, entity.maximum_pdu_size = list(callers), 1024**2
    for sop_class in (Verification, *(SOP_CLASSES[output] for output in accepts)):
        entity.add_supported_context(sop_class, syntax)
    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_DATA_RECV, heard), (evt.EVT_REQUESTED, proposed)]
    server = entity.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers, ssl_context=tls)
    pacs.settings = {"name": "pacs", "kind": "dicom", "address": f"PACS@127.0.0.1:{server.server_address[1]}"}
    pacs.outputs = lambda: [output_of(dataset) for dataset in pacs.stored]
    try:
        # A listener that an earlier test started has made this whole process accept every class.
        with patch.object(_config, "UNRESTRICTED_STORAGE_SERVICE", False):
            yield pacs
    finally:
        pacs.over.set()
        server.shutdown()


@contextmanager
def _serving(server, tls):
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.daemon_threads, server.received = True, []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def http_receiver(*answers, tls=None):
    """Gives these (status, body) first, and 200 from then on."""
    answers = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, answer = answers.pop(0) if answers else (200, b"{}")
            self.server.received.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.answers = answers
    server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
    return _serving(server, tls)


def hl7_receiver(*answers, tls=None):
    """Acknowledges with these codes first, and AA from then on. "hang up" and "other" (another message's) also go."""
    answers = list(answers)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            frame = b""
            while not frame.endswith(b"\x1c\r"):
                if not (chunk := self.rfile.read1()):
                    return
                frame += chunk
            assert frame[0] == 0x0B
            self.server.received.append(text := frame[1:-2].decode())
            if (answer := answers.pop(0) if answers else "AA") != "hang up":
                acknowledgement = hl7.parse(text).create_ack("AA" if answer == "other" else answer)
                if answer == "other":
                    acknowledgement["MSA.F2"] = "12345"
                self.wfile.write(b"\x0b" + str(acknowledgement).encode() + b"\x1c\r")

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.settings = {"name": "ris", "kind": "hl7", "host": "127.0.0.1", "port": server.server_address[1]}
    return _serving(server, tls)


def mutual_tls(folder):
    """A server's context that wants a client certificate, and the client's settings for it."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-days", "2"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.verify_mode = ssl.CERT_REQUIRED
    return context, {"ca_file": cert, "cert_file": cert, "key_file": key}
