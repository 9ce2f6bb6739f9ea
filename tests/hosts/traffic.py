"""Holds a virtual clock still while anything is on its way through the real broker."""

import asyncio
import functools
from fnmatch import fnmatchcase
from typing import NamedTuple

from nats.aio.client import Client

from mobpack.hosts.broker import Broker

_NEVER = 10**9


class _Listener(NamedTuple):
    broker: Broker
    subjects: str


class _Delivery(NamedTuple):
    to: Broker
    data: bytes  # no two sealed messages are alike


def watch_traffic(monkeypatch):
    expected = asyncio.get_running_loop().expected
    listeners = []
    connect = Client.connect
    listen = Broker.listen
    publish = Broker.publish
    close = Broker.close

    def holding_the_clock(method):
        @functools.wraps(method)
        async def held(*arguments, **named):
            call = (method, object())
            expected.add(call)
            try:
                return await method(*arguments, **named)
            finally:
                expected.remove(call)

        return held

    async def connect_without_pings(client, url, **options):
        """The clock would jump past the time that the broker has to answer one."""
        await connect(client, url, **options | {"ping_interval": _NEVER})

    async def listen_and_tick_off(broker, host, consumer, subjects, on_message):
        async def arrive(message):
            expected.discard(_Delivery(broker, message.data))
            await on_message(message)

        await listen(broker, host, consumer, subjects, arrive)
        listeners.append(_Listener(broker, f"mobpack.{host}.{subjects}"))

    async def publish_and_expect(broker, subject, data):
        for listener in listeners:
            if broker.client.is_connected and fnmatchcase(subject, listener.subjects):
                expected.add(_Delivery(listener.broker, data))
        await publish(broker, subject, data)

    async def close_and_expect_no_more(broker):
        listeners[:] = [listener for listener in listeners if listener.broker is not broker]
        for item in list(expected):
            if isinstance(item, _Delivery) and item.to is broker:
                expected.remove(item)
        await close(broker)

    monkeypatch.setattr(Client, "connect", holding_the_clock(connect_without_pings))
    monkeypatch.setattr(Client, "request", holding_the_clock(Client.request))
    monkeypatch.setattr(Broker, "listen", listen_and_tick_off)
    monkeypatch.setattr(Broker, "publish", publish_and_expect)
    monkeypatch.setattr(Broker, "close", holding_the_clock(close_and_expect_no_more))
