from mmvisreason.text import format_table


def test_names_stay_text_and_columns_line_up():
    rows = [("猫", 1), ("a\n\x1b[31m", 22), ("dog", 3)]
    assert format_table(("class", "n"), rows, across=2).splitlines() == [
        "class         n  |  class  n",
        "猫            1  |  dog    3",
        r"a\n\x1b[31m  22",
    ]
