"""Whole processes, against the floor that importing SymPy sets."""

import sys

from timing import Row, least, process


def timer(*arguments):
    return lambda: process(sys.executable, *arguments)[0]


def rows():
    floor = "`import sympy`"
    commands = {"verify backpropagation": 1 / 2.5, "--help": 1}
    timers = {command: timer("-m", "bpproof", *command.split()) for command in commands}
    for each in timers.values():  # to compile the bytecode
        each()
    seconds = least({floor: timer("-c", "import sympy"), **timers})
    for command, target in commands.items():
        work = f"`bpproof {command}`, whole process"
        yield Row(work, {"bpproof": seconds[command], floor: seconds[floor]}, {floor: target})
