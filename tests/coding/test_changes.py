import pytest

from research.coding import changes
from research.errors import Rejected
from research.workspace.layers import File


def after(sandbox, script, **options):
    before = changes.mark(sandbox, **options)
    assert sandbox.run(["sh", "-ec", script], timeout=120).ok
    return changes.since(sandbox, before)


def test_finds_each_kind_of_change(base, opened):
    script = r"""
        printf new >laid.txt
        cp -p edit.txt /tmp/was; printf TXT >edit.txt; touch -r /tmp/was edit.txt
        mv sub/one sub/two
        chmod +x keep.txt
        rm gone.txt; ln -s /etc/passwd gone.txt
        printf odd >'-a b\n*
        ü'; printf same >first; ln first second; : >empty; mkfifo pipe
        mkdir -p .git sub/__pycache__ 'da[t]a' data; touch .git/HEAD sub/__pycache__/x 'da[t]a/x' data/x
    """
    with opened(base) as sandbox:
        assert after(sandbox, script, leave_out=["da[t]a"]) == {
            "laid.txt": File("file", b"new"),
            "edit.txt": File("file", b"TXT"),
            "sub/one": None,
            "sub/two": File("file", b"one"),
            "keep.txt": File("exec", b"txt"),
            "gone.txt": None,
            "-a b\\n*\n        ü": File("file", b"odd"),
            "first": File("file", b"same"),
            "second": File("file", b"same"),
            "empty": File("file", b""),
            "data/x": File("file", b""),
        }
        assert after(sandbox, "cat keep.txt; printf NEW >laid.txt") == {"laid.txt": File("file", b"NEW")}


def test_only_changes_count_toward_the_limits(quick_base, opened, monkeypatch):
    monkeypatch.setattr("research.limits.CHANGED_FILES", 40)
    monkeypatch.setattr(changes, "_ARGUMENT_CHARS", 100)
    with opened(quick_base) as sandbox:
        assert sandbox.run(["truncate", "-s", "100M", "large"], timeout=120).ok
        found = after(sandbox, "for i in $(seq 40); do echo $i >f$i; done")
        assert found == {f"f{i}": File("file", b"%d\n" % i) for i in range(1, 41)}
        with pytest.raises(Rejected, match=r"41 file.*'venv'"):
            after(sandbox, "mkdir venv; cd venv; touch $(seq 41)")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("chmod 0 edit.txt", "cannot be read"),
        ("chmod 0 sub", "cannot be listed"),
        ("touch $(printf 'a\\377')", "cannot be kept"),
    ],
)
def test_what_cannot_be_read_does_not_pass_for_deleted_or_unchanged(base, opened, script, reason):
    with opened(base) as sandbox, pytest.raises(Rejected, match=reason):
        after(sandbox, script)
