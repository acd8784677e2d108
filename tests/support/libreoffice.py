"""LibreOffice Calc, as the spreadsheet that opens our CSVs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

_UTF8_WITH_COMMAS = "44,34,76,1"
# By language: what Calc does unasked, and what it does with "Detect special numbers", which is close to Excel.
WAYS = {"plain": ",,1033,false,false", "eager": ",,1033,false,true", "eager in German": ",,1031,false,true"}


def opened_and_saved(files, folder, way="eager"):
    """The files as Calc saves them again, in the same order."""
    if not (program := shutil.which("soffice")):
        (pytest.fail if os.environ.get("TRACEGRADE_TEST_REQUIRE_ALL") == "1" else pytest.skip)("needs LibreOffice")
    saved = Path(folder) / way
    command = [program, f"-env:UserInstallation={(Path(folder) / 'profile').as_uri()}", "--headless"]
    command += [f"--infilter=CSV:{_UTF8_WITH_COMMAS}{WAYS[way]}"]
    command += ["--convert-to", f"csv:Text - txt - csv (StarCalc):{_UTF8_WITH_COMMAS}", "--outdir", saved, *files]
    subprocess.run(command, check=True, capture_output=True, timeout=240)
    return [saved / Path(file).name for file in files]
