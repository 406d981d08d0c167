"""What is written down twice must agree."""

import ast
import importlib.metadata
import re
from pathlib import Path

import spindrift
from spindrift import _atomics, _codes, _native
from support import ROOT

HEADERS = "".join(path.read_text() for path in (ROOT / "include/spindrift").glob("*.h"))


def numbers_in(text):
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    found = re.findall(r"\bSPINDRIFT_(\w+)(?: =\s+| \(?)(\d+)(?: << (\d+))?", code)
    return {name: int(value) << int(shift or 0) for name, value, shift in found}


def enum(name):
    return numbers_in(re.search(rf"typedef enum {name} {{(.*?)}}", HEADERS, re.S)[1])


def test_statuses_are_those_of_the_header():
    assert {status.name: status.value for status in spindrift.Status} == enum("spindrift_status")


def test_codes_are_those_of_the_headers():
    ours = {name: value for name, value in vars(_codes).items() if name.isupper()}
    ours |= {name.upper(): value for name, value in _atomics.OPERATIONS.items()}
    ours |= {f"REMOTE_{name}": right.value for name, right in spindrift.Rights.__members__.items()}
    assert ours.items() <= numbers_in(HEADERS).items()


def test_the_stub_names_what_the_module_has():
    def public(names):
        return {name for name in names if not name.startswith(("_", "n_"))}

    stub = ast.parse(Path(spindrift.__file__).with_name("_native.pyi").read_text())
    for each in stub.body:
        if isinstance(each, ast.ClassDef):
            declared = {getattr(member, "name", None) or member.target.id for member in each.body}
            assert public(declared) == public(vars(getattr(_native, each.name)))


def test_the_metadata_is_that_of_a_wheel():
    package = importlib.metadata.distribution("spindrift")
    (point,) = package.entry_points
    assert package.version == spindrift.__version__
    declaration = f'[project.entry-points."{point.group}"]\n{point.name} = "{point.value}"'
    assert declaration in (ROOT / "pyproject.toml").read_text()
