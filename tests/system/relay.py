"""Stands between Weir and PostgreSQL, and misbehaves as a network or a pooler can."""

import contextlib
import socket
import threading

NOTIFICATION = b"A"


class Relay:
    """For connections without TLS, whose messages it must be able to read."""

    def __init__(self, postgres, drops_notifications=False):
        self.server_port = postgres.port
        self.drops_notifications = drops_notifications
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.connections = []
        self.listening = set()
        self.silenced = set()
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in [self.listener, *self.connections]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def in_front_of(self, url):
        return url.replace(f":{self.server_port}/", f":{self.port}/").replace("require", "disable")

    def silence_pooled_connections(self):
        """They stay open and pass nothing more, as after a firewall has forgotten them."""
        self.silenced |= set(self.connections) - self.listening

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(("127.0.0.1", self.server_port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections.append(client)
                for forward in (self.to_server, self.to_client):
                    threading.Thread(target=forward, args=(client, server), daemon=True).start()

    def to_server(self, client, server):
        with contextlib.suppress(OSError):
            while piece := client.recv(65536):
                if b"LISTEN" in piece:
                    self.listening.add(client)
                if client not in self.silenced:
                    server.sendall(piece)
            server.shutdown(socket.SHUT_RDWR)

    def to_client(self, client, server):
        with contextlib.suppress(OSError), server.makefile("rb") as messages:
            while len(head := messages.read(5)) == 5:
                message = head + messages.read(int.from_bytes(head[1:]) - 4)
                if client not in self.silenced and not (self.drops_notifications and head[:1] == NOTIFICATION):
                    client.sendall(message)
