import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.results.model import read_results

PLAIN = "case,score,golden,tokens\ncafé,0.5,true,1200\nb,1,false,90\n"
SAVED = {
    "plain": PLAIN,
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "utf-16 and tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows-1252": PLAIN.encode("cp1252"),
    "decomposed": PLAIN.replace("é", "e\u0301"),
    "german": "sep=;\nCase; Score ;GOLDEN;Tokens;;\ncafé;0,5;WAHR;1.200;;\nb;1;FALSCH;90;;\n;;;;;\n\n",
    "title": 'Results,,,\n\nCase ID,score,golden,tokens\ncafé,50%,TRUE,"1,200"\nb,PASS,,90.0\n',
    "joined": "case,score,golden,tokens\ncafé,.5,x,1 200\ncase,score,golden,tokens\nb,TRUE,0,9E+01\n",
    "json lines": '\ufeff{"case":"café","score":0.5,"golden":true,"tokens":1200}\r\n\n'
    '{"Case":"b","score":true,"tokens":90}',
    "json list": '[{"case":"café","score":"0.5","golden":1,"tokens":1200},\n {"case":"b","score":1,"tokens":90}]',
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_reads_the_same(shell, form):
    read = [(one.case, one.score, one.golden, one.tokens) for one in read_results(shell.file(SAVED[form]))]
    assert read == [("café", 0.5, True, 1200), ("b", 1, False, 90)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("case,score\n", "holds no results"),
        ("case,score\na,1\nTOTAL:,1\nb,0\n", "line 3: 'TOTAL:' looks like the sheet's summary"),
        ("case;score\na;1\nb;0\nMittelwert;0,5\nSumme;1\n", "line 4: 'Mittelwert' looks like the sheet's summary"),
        ("case,result\na,1\n", "no column named `score`"),
        ("case,score,Score\na,1,0\n", "two columns are named `score`"),
        ("case,score\na,1\nb,\n", "line 3: case 'b' has no `score`"),
        ("case,score\na,inf\n", "line 2: `score` is 'inf'"),
        ("case,score\na,0,5\n", "line 2 has more cells"),
        ('case,score\n"a,1\nb,1\n', "line 2: a quote is not closed"),
        ("case,score\n,1\n", "line 2 has no `case`"),
        ("case,score,golden\na,1,maybe\n", "`golden` is 'maybe'"),
        ("case,score,tokens\na,1,-5\n", "`tokens` is '-5'"),
        ("case,score,run\na,1,1\na,0,1\n", "line 3: run '1' of case 'a' repeats line 2"),
        ('{"case":"a","score":NaN}', "has no `score`"),
        ('{"case":"a","score":1}\n{"case":"b","sco', "line 2 is not valid JSON"),
        ('{"case":"a","score":1}\n7', "line 2: each result must be an object"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_bad_input_is_named(shell, content, cause):
    with pytest.raises(UsageError, match=cause):
        read_results(shell.file(content))


@pytest.mark.parametrize(
    "content", ["case,score\nsum,1\nsort,0\n", '{"case":"a","score":1}\n{"case":"total","score":0}']
)
def test_a_task_may_be_named_like_a_summary(shell, content):
    assert [one.score for one in read_results(shell.file(content))] == [1, 0]
