"""Shell commands, each with the label of what it does in the project below."""

FILES = {
    "notes.txt": "buy milk\ncall Ada\n",
    "app.log": "2026-01-05 10:00:00 INFO started\n2026-01-05 10:00:02 INFO ready\nERROR: disk almost full\n",
    "errors.md": "# Errors\n\nThe API answers 404 Not Found for an unknown id.\nValueError: means a bad date.\n",
    "data.json": '{"users": [{"name": "Ada"}], "groups": []}\n',
    "broken.json": '{"users": [\n',
    "good.py": "print(sum(range(5)))\n",
    "crash.py": "def total(order):\n    return order['total']\n\nprint('starting')\ntotal({})\n",
    "chained.py": "try:\n    int('x')\nexcept ValueError as error:\n    raise RuntimeError('bad row') from error\n",
    "syntax.py": "def f(:\n",
    "handler.py": "def f():\n    raise ValueError('Error: no such user')\n",
    "cli.py": "import argparse\np = argparse.ArgumentParser()\np.add_argument('city')\np.parse_args()\n",
    "test_red.py": "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): self.assertEqual(1, 2)\n",
    "test_green.py": "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): self.assertEqual(1, 1)\n",
    "crash.js": "const order = undefined;\nconsole.log(order.total);\n",
    "good.js": "console.log([1, 2].length);\n",
    "bad.c": "int main(void) { return x; }\n",
    "link.c": "int f(void);\nint main(void) { return f(); }\n",
    "Makefile": "all:\n\t@echo built\nbad:\n\t@false\n",
}
SET_UP = (
    "git init -q -b main . && git add notes.txt && git commit -qm 'Fix error: connection refused' && mkdir src && "
    'sqlite3 shop.db "create table orders(id integer primary key, state text); '
    "insert into orders values (1, 'failed')\""
)
COMMANDS = {
    "failed": """
        frobnicate
        ls missing
        ls --colour-me
        cat missing.txt
        cat src
        cd missing
        cp missing.txt copy.txt
        mv missing.txt other.txt
        rm missing.txt
        rm src
        mkdir src
        rmdir .git
        chmod 999 notes.txt
        ./notes.txt
        head -n x notes.txt
        sed 's/a' notes.txt
        grep -E '(' notes.txt
        grep milk missing.txt
        find missing
        tar xf missing.tar
        gzip -d notes.txt
        date -d someday
        if true; then
        echo $((1 / 0))
        python crash.py
        python chained.py
        python syntax.py
        python missing.py
        python cli.py
        python -m missing_module
        python -c 'import missing_module'
        python -c 'assert 1 == 2'
        python -m json.tool broken.json
        node crash.js
        node missing.js
        node -e 'JSON.parse("{")'
        perl -e 'use Missing::Module'
        gcc bad.c
        gcc link.c
        gcc missing.c
        make bad
        make nothing
        git checkout missing
        git push
        git frobnicate
        git show 1234567
        git merge missing
        git apply notes.txt
        jq . broken.json
        jq '.users | foo' data.json
        jq '.users.name' data.json
        sqlite3 shop.db 'select * from customers'
        sqlite3 shop.db 'selec 1'
        sqlite3 shop.db 'insert into orders values (1, 2)'
        curl -sS http://127.0.0.1:$CLOSED_PORT/
        curl -sSf http://127.0.0.1:$PORT/missing
        psql -h 127.0.0.1 -p $CLOSED_PORT -c 'select 1'
    """,
    "empty": """
        jq -c .groups data.json
        jq -c '{groups}' data.json
        jq -c '[.users[] | select(.name == "Bob")]' data.json
    """,
    "ok": """
        ls
        pwd
        cat notes.txt
        cat app.log
        cat errors.md
        cat handler.py
        cat -n crash.py
        grep -n Error handler.py errors.md
        grep -c ERROR app.log
        wc -l notes.txt
        sort notes.txt
        find . -name '*.js'
        python good.py
        python cli.py --help
        python -m unittest test_green
        python -m unittest test_red
        python -m json.tool data.json
        node good.js
        make
        git status
        git log --oneline
        git log --format=%s
        git branch
        git show --stat --format=%s
        git diff --no-index --stat good.py good.js || true
        tail -n 2 app.log
        head -n 3 errors.md
        cat Makefile
        cat crash.js
        python -c 'print("0 errors, 2 warnings")'
        jq -c .users data.json
        sqlite3 shop.db 'select * from orders'
        sqlite3 -json shop.db 'select * from orders'
        sqlite3 shop.db .schema
        curl -sS http://127.0.0.1:$PORT/notes.txt
    """,
}
