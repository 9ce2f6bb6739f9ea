"""The dialect of meerkat-sdk: methods named `mob/...`."""

from mobpack.compat.meerkat import flows, grants, handshake, hosts, members, mobs, streams, work
from mobpack.compat.meerkat.gateway import Gateway


class Meerkat(Gateway):
    methods = {
        **handshake.METHODS,
        **mobs.METHODS,
        **members.METHODS,
        **work.METHODS,
        **flows.METHODS,
        **grants.METHODS,
        **hosts.METHODS,
        **streams.METHODS,
    }
