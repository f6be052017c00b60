"""The speed benchmark's cheapest rows still run. Their figures are not judged here."""

from benchmarks.speed.__main__ import line, main
from benchmarks.speed.bench import Row


def test_the_cheap_rows_print_a_table(gcloud, capsys):
    main(["--rows", "startup", "--repeats", "1"])
    rows = [row.split(" | ") for row in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0].split("`")[1] for row in rows] == ["--help", "validate"]
    assert all(float(row[4]) > 0 for row in rows)


def test_a_missed_target_shows():
    assert "| 0.80 | 0.75 | **no** |" in line(Row("plan", 2.4, "theirs", 3, 0.75), load=1)
    assert "| 0.70 | 0.75 | yes |" in line(Row("plan", 2.1, "theirs", 3, 0.75), load=1)
