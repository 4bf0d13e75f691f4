"""A UDP relay on loopback, which can cut a client off from the address that it has."""

import contextlib
import select
import socket
import threading


class Relay:
    """Like a NAT, it gives each of a client's addresses its own address towards the server."""

    def __init__(self, server):
        self._server, self._sockets = server, contextlib.ExitStack()
        self._front = self._open()
        self.address = self._front.getsockname()
        self._backs, self._cut = {}, set()
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._forward)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_stopping.set()
        self._thread.join()
        self._sockets.close()

    def cut(self):
        """Nothing passes any more for the addresses that have been used so far."""
        self._cut = set(self._backs)

    def _open(self):
        opened = self._sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        opened.bind(("127.0.0.1", 0))
        return opened

    def _forward(self):
        while not self._is_stopping.is_set():
            clients = {back: client for client, back in self._backs.items()}
            for ready in select.select([self._front, *clients], [], [], 0.05)[0]:
                datagram, source = ready.recvfrom(2048)
                client = clients.get(ready, source)
                if client not in self._backs:
                    self._backs[client] = self._open()
                if client in self._cut:
                    continue
                if ready is self._front:
                    self._backs[client].sendto(datagram, self._server)
                else:
                    self._front.sendto(datagram, client)
