"""Recognise live audio for any number of clients, over Vosk's WebSocket protocol."""

import argparse
import asyncio
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit import cli
from asrkit.serving.options import ServerOptions

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Recognizer


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit serve", description=__doc__)
    defaults, add = asdict(ServerOptions()), parser.add_argument
    parser.set_defaults(**defaults)
    add("model", metavar="MODEL", help="an export or a run, trained with model=streaming")
    add("--host", help="the address to listen on (default: %(default)s, this machine only)")
    add("--port", type=int, metavar="N", help="0 takes a free one (default: %(default)s)")
    add("--rate", type=int, metavar="HZ", help="of a client that gives none (default: %(default)s)")
    add("--origin", action="append", dest="origins", metavar="URL", help="allow pages from this site")
    add("--max-streams", type=int, metavar="N", help="clients at once (default: %(default)s)")
    add("--idle-seconds", type=float, metavar="S", help="to wait for a message (default: %(default)s)")
    add("--grammar", type=Path, metavar="FILE", help="for clients that send none")
    add("--tolerance", type=float, default=1.0, metavar="X", help="the lower, the more grammars reject")
    add("--loose-phrases", action="store_true", help="allow a phrase_list's words in any order")
    add("--beam", type=int, metavar="N", help="the width of the search")
    args = parser.parse_args()
    if not (args.host and 0 <= args.port < 65536):
        parser.error("--host takes an address, and --port a number from 0 to 65535")
    if not (args.max_streams > 0 and args.idle_seconds > 0):
        parser.error("--max-streams and --idle-seconds take positive numbers")

    with cli.command():
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are shared out between streams
        from asrkit.inference.recognizer import Recognizer

        # A second pass over one client's utterance would hold up the others.
        recognizer = Recognizer.load(
            args.model, beam=args.beam, one_pass=True, grammar=args.grammar, tolerance=args.tolerance
        )
        asyncio.run(_serve(recognizer, ServerOptions(**{name: getattr(args, name) for name in defaults})))


async def _serve(recognizer: "Recognizer", options: ServerOptions) -> None:
    from asrkit.serving.server import listen

    async with listen(recognizer, options) as server:
        for host, port, *_ in (each.getsockname() for each in server.sockets):
            print(f"Listening on ws://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    main()
