"""Relays on loopback in front of the brokers, so that the network between any two processes can be cut."""

import socket
import threading
from contextlib import contextmanager, suppress

import psutil

HOST = "127.0.0.1"
ANYONE = None


class Link:
    """One connection, from a port of some process to a broker."""

    def __init__(self, near, far, callee):
        self.near, self.far, self.callee = near, far, callee
        self.port = near.getpeername()[1]

    def close(self):
        for end in (self.near, self.far):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


class Cut:
    """Nothing is refused: bytes just do not arrive. When it heals they arrive late, or their connections break."""

    def __init__(self, routes, links, *, replies_only, breaks):
        self.replies_only, self.breaks = replies_only, breaks
        self.healed = threading.Event()
        self._routes = routes
        self._crossing = self._judge(links)

    def crosses(self, link):
        if link not in self._crossing:
            self._crossing |= self._judge([link])
        return self._crossing[link]

    def _judge(self, links):
        ports = {pid: _ports_of(pid) for pid in self._routes if pid is not ANYONE}
        return {
            link: any(
                link.callee in callees and (pid is ANYONE or link.port in ports[pid])
                for pid, callees in self._routes.items()
            )
            for link in links
        }


class Network:
    def __init__(self):
        self._links = set()
        self._cut = None

    def relay(self, callee, current_port):
        """Returns an address that stays the same, wherever `callee` listens at the time."""
        listener = socket.create_server((HOST, 0))
        _in_thread(self._accept, listener, callee, current_port)
        return f"{HOST}:{listener.getsockname()[1]}"

    @contextmanager
    def cut(self, routes, *, replies_only=False, breaks=False):
        """`routes` gives, for a process id or ANYONE, the brokers that it cannot reach."""
        cut = self._cut = Cut(routes, self._links.copy(), replies_only=replies_only, breaks=breaks)
        try:
            yield
        finally:
            self._cut = None
            cut.healed.set()

    def _accept(self, listener, callee, current_port):
        while True:
            near, _ = listener.accept()
            try:
                link = Link(near, socket.create_connection((HOST, current_port())), callee)
            except OSError:
                near.close()
                continue
            self._links.add(link)
            _in_thread(self._pass_on, link, link.near, link.far)
            _in_thread(self._pass_on, link, link.far, link.near)

    def _pass_on(self, link, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data, cut = source.recv(1 << 16), self._cut
                if cut and (source is link.far or not cut.replies_only) and cut.crosses(link):
                    cut.healed.wait()
                    if cut.breaks:
                        break
                if not data:
                    break
                sink.sendall(data)
        self._links.discard(link)
        link.close()


def _ports_of(pid):
    with suppress(psutil.NoSuchProcess):
        return {each.laddr.port for each in psutil.Process(pid).net_connections("tcp4")}
    return set()


def _in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
