import pytest

from tests.core.test_results import short, verdict

TRACE = "Timeout exception:\nno host answered\nno host answered"


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("run", "Observation:\nCommand ship returned: Error: no label"),
        ("run", "$ make report\nError: no data source"),
        ("geocode", 'show({"error": {"code": "7", "description": "bad postcode"}});'),
        ("act", '{"server": "crm", "action": "save", "execution_result": {"error": "locked"}}'),
        ("route", '{"results": [{"legs": []}], "info": {"statuscode": 500, "messages": ["no map"]}}'),
        ("route", '{"meta": {"code": 404, "error": {"message": "gone"}, "build": "7"}}'),
        ("route", '[{"Error": "2", "Description": "Unknown key", "Cause": "It was withdrawn."}]'),
        ("get_zone", '{"code": 401, "description": "Unauthorized"}'),
        ("get_zone", '{"id": "not_found", "message": "That zone is gone."}'),
        ("get_zone", '{"label": "INVALID_KEY", "message": "Check the key"}'),
        (
            "add_zone",
            "<packet><dns><add><result><status>error</status><errcode>9</errcode></result></add></dns></packet>",
        ),
        ("get_repo", '{"message": "Only its owner may see it", "documentation_url": "https://docs.test/repos"}'),
        ("pay", "status=error&message=Card+number+too+short"),
        ("bash", "tar: Removing leading / from member names\ntar (child): a.tgz: Cannot open: Disk quota exceeded"),
        ("bash", "packer: warning: old format\npacker: the archive could not be sealed\n3 files"),
        ("bash", "find: 'kim' is not the name of a known user"),
        ("bash", "\x1b[31mERROR:\x1b[0m nothing to open"),
        ("bash", "Loading 3 files\nFailed to open the second"),
        ("get_pod_logs", "Error from server (NotFound): pods web not found\nSee the list of pods."),
        ("save", "The relay sent an invalid greeting"),
        ("close", "Este aviso no puede cerrarse mientras tenga tareas."),
        ("close", "Este aviso não pode ser fechado."),
        ("close", "Fermeture du dossier impossible (12)"),
        ("close", "Der Vorgang hat offene Aufgaben und kann daher nicht geschlossen werden."),
        ("close", "Синхронизация каталога не удалась: 12"),
        ("close", "未完了の作業があるため閉じられません。"),
        ("close", "열린 작업이 있어 닫을 수 없습니다."),
        ("close", "该工单仍有任务，无法关闭"),
    ],
    ids=short,
)
def test_a_failure_is_found_wherever_it_stands(name, result):
    assert verdict(result, name).outcome == "failed"


@pytest.mark.parametrize(
    "result",
    [
        'The query ran to its end:\n{"rows": []}',
        "Command executed: list --all\n---\n0 results",
        '{"asked": {"street": "Elm", "city": "Oslo"}, "bbox": [1.5, 2.5], "features": []}',
        '{"results": [{"total": 0, "places": []}]}',
        '{"meta": {"result_count": 0}}',
        '<zones type="array"/>',
    ],
    ids=short,
)
def test_nothing_is_found_behind_what_surrounds_it(result):
    assert verdict(result, "run").outcome == "empty"


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("get_pod_logs", TRACE),
        ("create_ticket", "Ticket 44 created: Cannot log in"),
        ("send_email", "Email sent to Kim with subject Payment failed for order 12"),
        ("subscribe", "You are subscribed. You cannot be charged before May."),
        ("set_alert", "You will be told when a build has failed."),
        ("get_menu", "Substitutions are not permitted."),
        ("get_news", "The probe sent an invalid signal on Monday."),
        ("validate_iban", "The IBAN is invalid."),
        ("validate_vat", '{"status": "invalid"}'),
        ("python", "df: shape (3, 4)"),
        ("python", "3 users\nNot found: 0"),
        ("bash", "DEBUG=false\nFAILED=true"),
        ("apply_coupon", '{"code": "SAVE10", "message": "10% off, already applied"}'),
        ("get_doc", '{"metadata": {"status": "failed"}, "page_content": "hello"}'),
        ("get_user", '{"user": {"name": "Kim"}, "items": []}'),
        ("import_rows", "310 rows, 2 invalid"),
        ("bash", "invalid.txt"),
        ("bash", "Testing invalid input... OK"),
        ("bash", "tar: Removing leading / from member names"),
        ("bash", "<returncode>0</returncode>\n<output>\n<error>quoted</error>\n</output>"),
        ("search", "Search results:\n1. No data left behind"),
        ("sql", '{"rows": [], "rowCount": 6}'),
        ("get_currency", '{"code": 404, "description": "Kenyan shilling"}'),
        ("reserver", "Votre table est réservée. Les chiens ne sont pas autorisés."),
        ("book", "予約しました。キャンセルはできません。"),
        ("book", "已为您预订，该票不能退改。"),
    ],
    ids=short,
)
def test_the_same_words_in_a_good_result_are_no_failure(name, result):
    assert verdict(result, name).outcome == "ok"
