"""HTTP on a broker's control socket, for the routes that the web port refuses."""

import http.client
import json
import socket
from dataclasses import dataclass

from harness.system import PATIENCE


@dataclass
class Reply:
    status: int
    body: bytes

    def json(self):
        return json.loads(self.body)


def operator_request(broker, method, path):
    connection = http.client.HTTPConnection("broker")
    connection.sock = socket.socket(socket.AF_UNIX)
    try:
        connection.sock.settimeout(PATIENCE)
        connection.sock.connect(str(broker.control_socket))
        connection.request(method, path)
        reply = connection.getresponse()
        return Reply(reply.status, reply.read())
    finally:
        connection.close()
