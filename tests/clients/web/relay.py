"""A TCP relay on loopback, whose connections a test can break or silence."""

import contextlib
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target_port = self.server_address[1], port
        self._sockets, self._silenced = [], set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, near, address):
        with socket.create_connection(("127.0.0.1", self._target_port)) as far:
            for each in near, far:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(each)
            threading.Thread(target=self._copy, args=(near, far), daemon=True).start()
            self._copy(far, near)

    def drop(self):
        """Close every connection, with no WebSocket close frame."""
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """Lose all that the present connections carry, as when a phone changes its network."""
        self._silenced.update(self._sockets)

    def server_close(self):
        self.shutdown()
        self.drop()
        super().server_close()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
            if source not in self._silenced:
                sink.shutdown(socket.SHUT_WR)
