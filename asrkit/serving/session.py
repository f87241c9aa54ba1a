"""One client's conversation: its settings, its stream, and the reply to each message."""

from asyncio import wrap_future
from concurrent.futures import Executor
from typing import Any

from asrkit.errors import UserError
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.transcript import Transcript, join
from asrkit.serving.messages import Settings, configure, final_result, read_command
from asrkit.serving.options import ServerOptions

TURN_SECONDS = 0.5  # of audio; after so much, a long message lets other clients have a turn


class Session:
    """`workers` recognise speech. Grammars go to `compiler`, so that they never take up all of those."""

    def __init__(
        self, recognizer: Recognizer, options: ServerOptions, workers: Executor, compiler: Executor
    ) -> None:
        self._recognizer, self._options, self._workers, self._compiler = (
            recognizer,
            options,
            workers,
            compiler,
        )
        self._settings, self._stream = Settings(options.rate), recognizer.stream(options.rate)
        self._offset, self._bytes = 0.0, 0  # the seconds before this stream, and the audio in it
        self._half_sample = b""
        self.ended = False

    async def reply(self, message: str | bytes) -> dict[str, Any] | None:
        if isinstance(message, bytes):
            return await self._hear(message)
        command, value = read_command(message)
        if command == "config":
            await self._configure(configure(self._settings, value, self._options.loose_phrases))
            return None
        final = await wrap_future(self._workers.submit(self._stream.finish))
        result, self.ended = final_result(final, self._settings, self._offset), command == "eof"
        if not self.ended:
            self._offset += self._bytes / 2 / self._settings.sample_rate
            self._bytes, self._half_sample = 0, b""
            await self._configure(self._settings)
        return result

    async def _configure(self, new: Settings) -> None:
        old, self._settings = self._settings, new
        pool = self._compiler if new.grammar else self._workers
        if not self._bytes:
            nbest = max(new.max_alternatives, 1)
            opening = pool.submit(self._recognizer.stream, new.sample_rate, grammar=new.grammar, nbest=nbest)
            self._stream = await wrap_future(opening)
        elif (new.sample_rate, new.max_alternatives) != (old.sample_rate, old.max_alternatives):
            raise UserError("set sample_rate and max_alternatives before any audio, or right after a reset")
        elif new.grammar != old.grammar:
            await wrap_future(pool.submit(self._stream.set_grammar, new.grammar))

    async def _hear(self, message: bytes) -> dict[str, Any]:
        audio = self._half_sample + message
        audio, self._half_sample = audio[: len(audio) // 2 * 2], audio[len(audio) // 2 * 2 :]
        self._bytes += len(audio)
        size, finals = 2 * round(TURN_SECONDS * self._settings.sample_rate), []
        for start in range(0, max(len(audio), 1), size):
            final, partial = await wrap_future(self._workers.submit(self._turn, audio[start : start + size]))
            if final or final.rejected:
                finals.append([final, *final.alternatives])
        if not finals:
            return {"partial": partial.text}
        return final_result(
            join(finals, max(self._settings.max_alternatives, 1)), self._settings, self._offset
        )

    def _turn(self, audio: bytes) -> tuple[Transcript, Transcript]:
        return self._stream.accept(audio), self._stream.partial()
