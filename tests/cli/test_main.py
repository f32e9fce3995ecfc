import os
import subprocess
import sys

from everlight_jax.cli import main
from everlight_jax.cli.terminal import report_error


def python(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=inherited | environment, text=True).splitlines()


def test_help_imports_no_numerical_library():
    script = "import sys, everlight_jax.cli as c; c.main(['-h']); print(*sys.modules)"
    *text, modules = python(script)
    assert any("estimate" in line for line in text)
    assert not {"jax", "numpy", "PIL", "rich"} & set(modules.split())


def test_compilations_are_cached_by_default(tmp_path):
    script = (
        "from everlight_jax.cli import main; main(['estimate', 'absent', '--out', 'out'])\n"
        "import jax; print(jax.config.jax_compilation_cache_dir)"
    )
    assert python(script, XDG_CACHE_HOME=str(tmp_path)) == [str(tmp_path / "everlight" / "jax")]


def test_an_unknown_command_is_one_line_and_status_two(capsys):
    assert main(["guess"]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_a_files_name_cannot_break_the_line_or_drive_the_terminal(capsys):
    report_error("a\nb\x1b[2J é.jpg")
    assert capsys.readouterr().err == "error: a\\nb\\x1b[2J é.jpg\n"
