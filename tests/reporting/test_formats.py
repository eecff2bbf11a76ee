import csv

from bench.reporting.formats import Panel, Table

NAME = r"=<b>&_%|\input{x}$"
TABLE = Table([NAME], [Panel("", ["Name", "Gain"], [[NAME, "-0.5"]], range(1, 2))], [], [{"name": NAME, "gain": -0.5}])


def test_control_characters_do_not_reach_the_terminal():
    assert str(Table(["\x1b[2Jcar"], [])) == "?[2Jcar\n"


def test_users_text_stays_text():
    assert r"| =\<b\>\&\_%\|\\input{x}\$ | -0.5 |" in TABLE.render("md")
    assert r"=\textless{}b\textgreater{}\&\_\%\textbar{}\textbackslash{}input\{x\}\$ & -0.5 \\" in TABLE.render("latex")
    assert list(csv.reader(TABLE.render("csv").splitlines())) == [["name", "gain"], [f"'{NAME}", "-0.5"]]


def test_latex_starts_a_new_float_before_a_page_is_full():
    panels = [Panel("--attach", ["a"], [["b"]] * 20)] * 3
    latex = Table([], panels).render("latex")
    assert latex.count(r"\begin{table*}") == latex.count(r"\end{table*}") == latex.count("-{}-attach") == 3
