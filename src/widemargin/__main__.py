"""The entry of `widemargin` and `python -m widemargin`.

It imports nothing until it is ready for Ctrl-C.
"""

import sys

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def main() -> None:
    try:
        from widemargin.cli.interrupts import watching_for_ctrl_c

        with watching_for_ctrl_c():
            from widemargin.cli.importing import lasting_imports

            with lasting_imports():
                from widemargin.cli import app

            app.main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
