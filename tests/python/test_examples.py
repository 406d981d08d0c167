import re
import sys
from subprocess import PIPE, Popen

from support import ROOT, output_of


def run(*arguments):
    return output_of(Popen([sys.executable, *arguments], stdout=PIPE, stderr=PIPE, text=True))


def test_tensor():
    assert run(ROOT / "apps/examples/tensor.py") == "4194304 bytes arrived, and their sum is 524288\n"


def test_kv_pages():
    output = run(ROOT / "apps/examples/kv_pages.py")
    assert output.count("all right") == output.count("free again") == 3


def test_the_readme():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert run("-c", code) == "[0. 1. 2. 3.]\n"
