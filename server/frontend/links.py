"""Link impairment at the server's own socket, which works for a client in any language."""

from hordegrid.netcode.datagrams import Datagrams, new_batch
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.netcode.link.impaired import BatchSocket, ImpairedIo
from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.transport.addresses import (
    AddressIndex,
    find_address,
    index_addresses,
    new_address_index,
)
from hordegrid.server.frontend.client_sockets import ClientSockets
from hordegrid.spatial.jit import Records, kernel

CLEAN = Netem()


class ClientLinks:
    """A link each way for each client slot. They are bypassed while all are clean and empty."""

    def __init__(self, socket: BatchSocket, connections: Records, seed: int) -> None:
        self.usual = CLEAN
        """The impairment that a client gets when it connects."""
        self.impaired: dict[int, Netem] = {}
        """By slot."""
        self.revision = 0
        """Counts the changes to `impaired`."""
        self.changed_at: dict[int, int] = {}
        """By slot, the revision of its client's last change."""
        udp = socket.udp if isinstance(socket, ClientSockets) else socket
        self._udp = udp if isinstance(udp, UdpSocket) else None
        self._connections = connections
        self._addresses = new_address_index(len(connections))
        self._have_clients_changed = True
        self._io = ImpairedIo(
            socket, CLEAN, len(connections), seed=seed, assign_peers=self._assign_slots
        )

    @property
    def overflowed(self) -> int:
        """Unintended loss: datagrams dropped because a link was full."""
        return self._io.overflowed

    @property
    def send_deferred(self) -> int:
        """Datagrams that have had to wait for room in the socket's send buffer."""
        return self._udp.deferred if self._udp else 0

    @property
    def send_dropped(self) -> int:
        """Unintended loss: datagrams that the socket could not send."""
        return self._udp.unsent if self._udp else 0

    def precompile(self) -> None:
        """Compile the kernels now, so that the first impaired tick does not have to."""
        self._assign_slots(new_batch(0))

    def open(self, slot: int) -> None:
        self._have_clients_changed = True
        self.set_netem(slot, self.usual)

    def note_new_address(self) -> None:
        self._have_clients_changed = True

    def close(self, slot: int) -> None:
        self._have_clients_changed = True
        self.set_netem(slot, CLEAN)
        self.changed_at.pop(slot, None)

    def set_netem(self, slot: int, netem: Netem) -> None:
        netem = CLEAN if netem.is_clean else netem
        if netem == self.impaired.get(slot, CLEAN):
            return
        self._io.set_netem(netem, slot)
        if netem is CLEAN:
            del self.impaired[slot]
        else:
            self.impaired[slot] = netem
        self.revision += 1
        self.changed_at[slot] = self.revision

    def receive(self, batch: Datagrams, now_s: float) -> None:
        self._io.receive(batch, now_s)
        if not self.impaired:
            self._io.bypass_if_empty()

    def send(self, batch: Datagrams, now_s: float) -> None:
        self._io.send(batch, now_s)

    def _assign_slots(self, batch: Datagrams) -> None:
        """Set each row's peer to the slot of its source address, or to NO_PEER."""
        if self._have_clients_changed:
            index_addresses(self._addresses, self._connections)
            self._have_clients_changed = False
        _look_up_slots(self._addresses, self._connections, batch)


@kernel
def _look_up_slots(addresses: AddressIndex, connections: Records, batch: Datagrams) -> None:
    for row in range(batch.fill[0]):
        batch.envelopes[row].peer = find_address(addresses, connections, batch.envelopes[row])
