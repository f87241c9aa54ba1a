"""Imported by the processes that run Triton's interpreter.

It spreads a comparison of scalars as integers, which the interpreter of Triton 3.9 then refuses as a mask.
"""

from dataclasses import replace

from triton.runtime.interpreter import InterpreterBuilder


def take_any_mask(name, position):
    original = getattr(InterpreterBuilder, name)

    def patched(self, *arguments):
        mask = replace(arguments[position], data=arguments[position].data.astype(bool))
        return original(self, *arguments[:position], mask, *arguments[position + 1 :])

    setattr(InterpreterBuilder, name, patched)


take_any_mask("create_masked_load", 1)
take_any_mask("create_masked_store", 2)
