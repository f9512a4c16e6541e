"""The entry point of the ``saddlekit`` script.

It stands outside the package because importing that loads the compiled kernels, which takes long
enough for a Ctrl-C to land there and print a traceback.
"""

import signal


def main() -> int:
    """Let Ctrl-C end the process quietly, and run `saddlekit.cli.main`."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from saddlekit import cli

    return cli.main()
