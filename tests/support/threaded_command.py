"""The `tracegrade` command for tests with a browser, whose event loop already runs in the test's thread."""

from concurrent.futures import ThreadPoolExecutor

from support import command


def tracegrade(*arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(command.tracegrade, *arguments).result()
