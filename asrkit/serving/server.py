"""Connections: who may open one, and what ends it."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.server import Server, ServerConnection, serve

from asrkit.decoding.constrained import load_kernels
from asrkit.errors import UserError
from asrkit.inference.recognizer import Recognizer
from asrkit.serving.options import HANDSHAKE_SECONDS, MAX_MESSAGE_BYTES, MAX_UNREAD_BYTES, ServerOptions
from asrkit.serving.session import Session

log = logging.getLogger(__name__)


@asynccontextmanager
async def listen(recognizer: Recognizer, options: ServerOptions) -> AsyncIterator[Server]:
    """Serve clients until the block is left."""
    recognizer.stream(options.rate).accept(bytes(2 * options.rate))  # so that no client waits for loading
    load_kernels(recognizer.tokenizer)
    places = asyncio.Semaphore(options.max_streams)

    def check_origin(connection: ServerConnection, request: Request) -> Response | None:
        for origin in request.headers.get_all("Origin"):
            if not _allowed(origin, request.headers.get_all("Host"), options.origins):
                log.warning("Refused the origin %.200r; to allow it, add --origin", origin)
                return connection.respond(HTTPStatus.FORBIDDEN, "This origin is not allowed.\n")
        return None

    async def handle(connection: ServerConnection) -> None:
        assert isinstance(connection, _Connection)
        with suppress(ConnectionClosed):
            if places.locked():
                reason = f"all {options.max_streams} streams are in use; try again later"
                await _refuse(connection, CloseCode.TRY_AGAIN_LATER, reason)
                return
            try:
                async with places:
                    session = Session(recognizer, options, workers, compiler)
                    await _converse(connection, session, options.idle_seconds)
            except UserError as error:
                await _refuse(connection, CloseCode.POLICY_VIOLATION, str(error))

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as workers, ThreadPoolExecutor(1) as compiler:
        async with serve(
            handle,
            options.host,
            options.port,
            create_connection=_Connection,
            process_request=check_origin,
            compression=None,  # audio hardly shrinks
            ping_interval=None,  # some clients read only when they send; idle time catches the vanished
            open_timeout=HANDSHAKE_SECONDS,
            close_timeout=HANDSHAKE_SECONDS,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,
            write_limit=MAX_UNREAD_BYTES,
        ) as server:
            yield server


class _Connection(ServerConnection):
    """It drops a client whose unread replies, or whose pings and fragments, would pile up."""

    unanswered_bytes = 0

    def data_received(self, data: bytes) -> None:
        self.unanswered_bytes += len(data)
        if self.unanswered_bytes > 4 * MAX_MESSAGE_BYTES:  # more than the queue of messages holds
            self.transport.abort()
        else:
            super().data_received(data)

    def pause_writing(self) -> None:
        self.transport.abort()


async def _converse(connection: _Connection, session: Session, idle_seconds: float) -> None:
    while not session.ended:
        try:
            async with asyncio.timeout(idle_seconds):
                message = await connection.recv()
        except TimeoutError:
            raise UserError(f"no message came for {idle_seconds:g} seconds; connect again") from None
        connection.unanswered_bytes = 0
        if reply := await session.reply(message):
            await connection.send(json.dumps(reply, ensure_ascii=False))


async def _refuse(connection: ServerConnection, code: CloseCode, reason: str) -> None:
    log.warning("Closing %s: %.300r", connection.remote_address, reason)
    await connection.send(json.dumps({"error": reason}))
    await connection.close(code)


def _allowed(origin: str, hosts: Sequence[str], allowed: Sequence[str]) -> bool:
    """Some libraries give the server's own address as their origin. No web page comes from there.

    That holds for no name but localhost: a page's owner can point any other name at this machine.
    """
    if origin.lower() in (each.lower().rstrip("/") for each in allowed):
        return True
    with suppress(ValueError):
        address = urlsplit(origin)
        if [address.netloc] == hosts:
            return address.hostname == "localhost" or bool(ip_address(address.hostname or ""))
    return False
