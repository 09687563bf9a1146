"""What editors, `help()` and type checkers see of the commands."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import unhorse
from unhorse.commands.command import COMMANDS, function_name

FUNCTIONS = [function_name(name) for name in COMMANDS] + ["compare_function"]


def classes_in(annotation):
    if isinstance(annotation, type):
        yield annotation
    for part in annotation if isinstance(annotation, list) else get_args(annotation):
        yield from classes_in(part)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_named_typed_and_documented(name):
    function = getattr(unhorse, name)
    parameters = inspect.signature(function).parameters
    assert not [one for one in parameters.values() if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
    assert "FieldInfo" not in str(inspect.signature(function))
    assert get_type_hints(function).keys() == {*parameters, "return"}
    for parameter in parameters:
        assert re.search(rf"^{parameter}\n    \S.*\.$", function.__doc__, re.MULTILINE), parameter


@pytest.mark.parametrize("name", [*FUNCTIONS, "load"])
def test_the_types_of_a_signature_are_exported(name):
    hints = get_type_hints(getattr(unhorse, name))
    own = [kind for hint in hints.values() for kind in classes_in(hint) if "unhorse" in kind.__module__]
    assert own
    assert all(getattr(unhorse, kind.__name__) is kind for kind in own)


@pytest.mark.slow
def test_mypy_checks_a_users_calls(tmp_path):
    right = [
        "from pathlib import Path",
        "import unhorse",
        "unhorse.compare('a.csv', objective=unhorse.PGD(steps=2), epochs=3, init=Path('lm')).difference.low",
        "unhorse.attack(unhorse.load('run'), [('text', 'label')], substitutes=['typos']).robust_accuracy",
    ]
    wrong = ["unhorse.compare('a.csv', epoch=3)", "unhorse.train('a.csv', 'run', epochs='3')"]
    wrong += ["unhorse.study('a.csv').verdikt", "unhorse.train('a.csv')"]
    (tmp_path / "user.py").write_text("\n".join(right + wrong))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2]).stdout
    assert {int(line) for line in re.findall(r"user\.py:(\d+): error", output)} == {5, 6, 7, 8}, output


def test_importing_and_inspecting_need_no_torch(reviews):
    script = f"import sys, unhorse; unhorse.inspect({str(reviews)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_an_error_has_keywords_for_python_and_flags_for_the_command_line(reviews):
    with pytest.raises(unhorse.UnhorseError, match=r"^`max_length` cannot be 0") as refusal:
        unhorse.compare(reviews, max_length=0)
    assert refusal.value.with_flags().startswith("--max-length cannot be 0")


def test_no_error_spells_a_bare_flag():
    """Python users would be shown it as it is."""
    bare = []
    for path in Path(unhorse.__file__).parent.rglob("*.py"):
        raised = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Raise)]
        for node in raised if path.parent.name != "cli" else ():
            words = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
            if re.search(r"(?<![\w-])--[a-z]", re.sub("`[^`]*`", "", "".join(map(str, words)))):
                bare.append(f"{path.name}:{node.lineno}")
    assert not bare


@pytest.mark.slow
def test_without_out_nothing_is_kept(compared, reviews, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = unhorse.compare(reviews, seeds=3, workers=1, **quick)
    assert result.model_dump(exclude={"command"}) == compared[0].model_dump(exclude={"command"})
    assert unhorse.attack(compared[1] / "nbsvm", reviews, limit=10, progress=False).counts.fooled
    assert not [path for path in tmp_path.iterdir() if not path.name.startswith("torchinductor")]
