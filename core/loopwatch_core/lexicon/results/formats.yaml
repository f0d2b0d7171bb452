# What programs print, whichever language their users speak.
terms:
  start: '\A[^\w\s#]{0,3} ?'
  program: '[\w./+\\-]{1,120}'
  utility: 'awk|basename|cat|cd|chgrp|chmod|chown|cmp|comm|cp|cut|dd|df|diff|du|egrep|find|gawk|grep|gunzip|gzip|head|kill|ln|ls|md5sum|mkdir|mount|mv|pwd|readlink|rm|rmdir|rsync|scp|sed|seq|sha\d{1,3}sum|split|stat|sudo|tail|tar|tee|touch|tr|uniq|unzip|wc|xargs|xxd|zcat|(?:ba|z|da)?sh'
  errno: 'command not found|not found$|no such file|permission denied|is a directory|not a directory|file exists|directory not empty|operation not permitted|no space left|read-only file system|connection refused|syntax error|unbound variable|bad substitution'
rules:
  - id: format.prompt
    where: trailer
    means: ok
    patterns:
      - '\A[(\[](?:open file|current (?:working )?directory|jupyter \w{1,12}|python interpreter|working directory|cwd)\b.{0,300}[)\]]$'
      - '\A(?:\([\w.-]{1,40}\) )?(?:(?:ba|z)?sh-?[\d.]{0,6}|\[?[\w.-]{1,32}@[\w.-]{1,64}[: ][^$#]{0,200}|PS [a-z]:\\[^>]{0,200}|[a-z]:\\[^>]{0,200})?[$#>]$'
      - '\A(?:>>>|\(pdb\)|\w{1,30}=[#>]|(?:sqlite|mysql)>|```|</(?:output|stdout|stderr|result|observation)>)$'
    matches: ['bash-$', '(Open file: n/a)', 'root@box:/srv#', '[Current working directory: /app]', '>>>']
    rejects: ['It costs 5$', '(see above)']
  - id: format.test_report
    where: test_report
    means: ok
    patterns:
      - '\b\d{1,6} (?:tests? )?fail(?:ed|ing)(?:,| in \d| \|| test|$)|\bfailed \((?:failures|errors)=\d'
      - '^--- fail: |^# fail \d|^test result: failed|\btests run: \d{1,6}, failures|\b\d{1,6} (?:examples|tests), \d{1,6} failures?'
    matches: ['1 failed, 9 passed in 0.2s', 'FAILED (failures=2)', '--- FAIL: TestSum', '# fail 1']
    rejects: ['1 error in 0.1s', 'Upload 3 failed because of a timeout']
  - id: format.log_line
    where: context
    means: log
    patterns: '^\W{0,2}(?:\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:|\d\d:\d\d:\d\d|(?-i:INFO|DEBUG|WARN(?:ING)?|TRACE)\b)'
    matches: ['2026-01-01 10:00:00 started', '[INFO] up']
    rejects: ['Information for travellers']

  - id: format.exception
    where: [opening, closing]
    means: failed
    patterns:
      - '\A(?:uncaught |caused by: |E {3})?(?:\w{1,40}\.){0,6}(?-i:[A-Z]\w{0,60}(?:Error|Exception|Timeout|Expired|NotFound|DoesNotExist|Denied|Failure|Exceeded|Refused|Violation)|(?:Invalid|Missing|Unsupported|Bad|NoSuch)[A-Z]\w{1,40}|Exception)(?: \[\w{1,40}\])?(?::|\(|$)'
      - '\A(?:[a-z_]\w{0,40}\.){0,5}(?:errors?|exceptions?|exc)\.(?-i:[A-Z])\w{1,60}(?::|\(|$)'
      - '\A\(?[\w.]{1,60}error(?:s\.\w{1,40})?\) |\A<[\w.]{0,40}error[ :]|\A\d{1,3} validation errors? for '
      - '\Aexception in thread |\Aunhandled (?:exception|rejection|promise)|\Apanic: |\Athread .{1,60} panicked at'
    matches: ["KeyError: 'city'", 'psycopg.errors.UndefinedTable: x', '(sqlite3.OperationalError) locked', 'panic: nil map']
    rejects: ['KeyError is raised by a dict', 'timeout: 30']
  # What `str(error)` gives for the commonest exceptions of Python and JavaScript.
  - id: format.exception_message
    where: [brief, message]
    means: failed
    patterns:
      - '\A.{0,60}(?: object (?:has no attribute|is not (?:subscriptable|callable|iterable))| codec can.t (?:de|en)code| is not (?:defined|a function|json serializable)\W{0,2}$|. is undefined$| index out of range$|division by zero$)'
      - '\A[^:]{1,60}: line \d{1,6},? column \d{1,6}|\Aunsupported operand type|\Acan only concatenate|\A(?:not enough|too many) values to unpack|\Ano module named|\Aunexpected (?:token|end of json)|\Afetch failed$'
      - '\A[\w.<>]{1,80}(?:\(\) (?:missing \d|got an unexpected|got multiple|takes \w)| expected \d{1,2} arguments?, got)|\Atime data .{1,60} does not match|\Amaximum recursion depth|\Aevent loop is closed'
    matches: ["'NoneType' object has no attribute 'x'", 'Expecting value: line 1 column 1 (char 0)', 'list index out of range']
    rejects: ['The term is not defined in the contract']
  - id: format.library_message
    where: opening
    means: failed
    patterns: '\Acommand .{1,300} (?:returned non-zero exit status|timed out after \d|died with)|\A.{1,60}. is a required property$|\Awhile (?:parsing|scanning) a |\Acan.t locate \S{1,80} in @inc|\A\S{1,200}: in function .{1,80}:$'
    matches: ["Command 'false' returned non-zero exit status 1.", "'city' is a required property"]
    rejects: ['While parsing, keep a stack']
  - id: format.stack_trace
    where: closing
    means: failed
    reason: exception
    patterns: '\A\s{1,8}at \S.{0,200}(?::\d{1,6}\)?|\(native method\)|\(unknown source\))$|\Anode\.js v\d{1,3}\.[\d.]{3,9}$|\A\s{1,8}\.\.\. \d{1,4} more$'
    matches: ['    at main (/app/a.js:3:9)', 'Node.js v20.1.0']
    rejects: ['at 10:30', 'Node.js v20.1.0 is installed']
  - id: format.shell
    where: [opening, closing]
    means: failed
    patterns:
      - '\A<<program>>: (?:[^:]{1,200}: ){0,3}(?:<<errno>>)'
      - '\A<<program>>: (?:line \d{1,6}: )?(?:cannot |can.t |could not |couldn.t |unable to |failed to |(?:invalid|unrecognized|unknown|illegal) (?:option|argument|predicate|command)|missing (?:\w{1,12} )?operand|no module named)'
      - '\A(?-i:[a-z][\w.+-]{0,20}): (?:[^:]{1,80}: ){0,2}(?:invalid|unterminated|unmatched|unknown|unexpected|illegal|division by|not in \w{1,9} format) \S'
      - '\A(?:<<program>>: |\S{1,200}:\d{1,6}(?::\d{1,4})?: |\S{1,200}\(\d{1,6},\d{1,4}\): )(?:fatal |parse )?error(?: \w{1,3}\d{2,5}| \(at [^)]{1,60}\))?:'
      - '\A(?:curl|wget): \(\d|\Anpm (?:err!|error )|\Ae: (?:unable|could not|failed|package)|\Ag?make(?:\[\d\])?: \*\*\*|\Aerror\[e\d{4}\]'
      - '\A(?:segmentation fault|bus error|aborted \(core|killed$|compilation terminated|build failed\b)|\A\d{1,4} errors? generated'
      - '\A\S{1,80} is not recognized as|\Atry .{1,60} --help. for more|\A\S{1,40}: .{1,60} is not a \w{1,20} command|\Assh: .{0,200}(?:timed out|refused|could not)'
      - '\A\S{1,120}: no module named |\A(?:parse|runtime|syntax) error(?: near| at|:)|\A\[(?:errno|winerror) -?\d'
    matches: ['bash: line 1: foo: command not found', "ls: cannot access 'x'", 'a.c:3:5: error: expected', 'make: *** No rule', '[Errno 2] No such file']
    rejects: ['a.py:12:    raise error', 'Killed in action, 1944']
  # These print their name only to complain, but for a few notes.
  - id: format.diagnostic
    where: [opening, closing]
    means: failed
    patterns:
      - '\A(?:/[\w/]{1,20}/)?\b(?-i:<<utility>>)(?: \(child\))?: (?!.{0,200}(?:warning|binary file matches|ignor|job control|terminal process group)|removing |removed |created |/\S{1,200}(?: /|$)|\d)(?=.{0,200}(?:[''‘`]|: |\b(?:not?|must|missing|extra|too|only|needs?|requires?|expected|omitting|refusing|bad|exiting|requested)\b))\S{1,200} \S'
      - '\A.{0,200}: (?:-c: |eval: )?line \d{1,6}: (?:syntax error|unexpected eof)|\A[\w.-]{1,24}: usage: '
    matches: ["find: 'x' is not the name of a known user", 'pwd: usage: pwd [-LP]']
    rejects: ['tar: Removing leading / from member names', 'grep: a.bin: binary file matches', 'sed: /usr/bin/sed', 'df: shape (3, 4)']
  - id: format.system_message
    where: [brief, closing]
    means: failed
    patterns:
      - '\A(?![0-9a-f]{7,40} |fix)[^\s#"''].{0,200}[:(] ?(?:connection (?:refused|timed out|reset by peer)|name or service not known|no such file or directory|permission denied|operation not permitted|address already in use|no route to host|network is unreachable|no space left on device|temporary failure in name resolution|broken pipe)\W{0,2}$'
      - 'curl: \(\d{1,3}\) \w'
    matches: ['nc: getaddrinfo for host db: Name or service not known', '0 --:--:-- 0curl: (6) Could not resolve host']
    rejects: ['# why: permission denied']
  - id: format.usage
    where: brief
    means: failed
    reason: invalid_arguments
    patterns: '\Ausage: [\w./-]{1,60} [<\[-]'
    matches: ['Usage: open <file>']
    rejects: ['Usage: 45% of the disk']
  - id: format.network
    where: [opening, closing]
    means: failed
    patterns:
      - '<<start>>(?:[\w.]{1,40}: )?net::err_|\Ahttps?connectionpool\(|\A(?:connect|getaddrinfo|read|write) (?-i:E[A-Z_]{4,14})\b|\A(?-i:E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|CONN[A-Z]{4,8}|TIMEDOUT)):'
      - '\Aupstream connect error|\Ano healthy upstream|\Adial tcp |\Arpc error: |\Athe connection to .{1,120} was refused|\Asocket hang up|\Aall connection attempts failed'
      - '\A(?:page|locator|frame|elementhandle|browsertype)\.\w{1,30}: (?:timeout|target |error|protocol error|navigation|strict mode)|\Amessage: (?:no such element|stale element|element (?:not|click))'
      - '\A(?:client|server) error .[45]\d\d |\A\[ssl: \w|\A<response \[[45]\d\d'
    matches: ['connect ECONNREFUSED 127.0.0.1:5432', 'page.click: Timeout 30000ms exceeded.', "Client error '404 Not Found' for url"]
    rejects: ['Read Emma by Jane Austen']
  - id: format.database
    where: opening
    means: failed
    patterns:
      - '\A(?-i:ORA-\d{5}|SQLSTATE\[|E11000 |\(error\) |WRONGTYPE |NOAUTH |MISCONF |-?ERR [a-z]|Msg \d{1,6}, Level )|\A\(\d{4}, ["'']'
      - '\A(?:unique|not null|check|foreign key) constraint failed|\Aduplicate key value violates|\Adatabase is locked|\Adeadlock detected|\Anear .{1,60}: syntax error'
    matches: ['ORA-00942: table or view does not exist', 'database is locked']
    rejects: ['Err on the side of caution']
  - id: format.error_code
    where: [opening, message]
    means: failed
    patterns:
      - '\A\[(?-i:E(?:RR)?)[-_]?\d{3,6}\]'
      - '\A,{0,20}(?-i:(?:ERR(?:OR)?|INVALID|MISSING)_[A-Z_\d]{2,40}|[A-Z_]{2,40}_(?:ERROR|FAILED|DENIED|EXCEEDED|NOT_FOUND|EXPIRED|UNAVAILABLE)|UNAVAILABLE|UNAUTHENTICATED|NOT_FOUND|RESOURCE_EXHAUSTED)(?::|$| -)'
    matches: ['[E1042] bad icon', 'QUOTA_EXCEEDED', 'PERMISSION_DENIED: no access']
    rejects: ['[I1042] started', 'MAX_ERROR = 3']
  - id: format.failed_field
    where: [opening, closing]
    means: failed
    patterns: '\A\W{0,3}(?:(?:success|ok)\W{1,4}false|(?:status|result|状态)\W{1,4}(?:error|failed|failure|失败))\b'
    matches: ['status: failed', 'success=false']
    rejects: ['status: fine']
  - id: format.framework_notice
    where: opening
    means: failed
    patterns:
      - '<<start>>(?:\w{1,12}[-_]){0,2}error>|\A\S{1,80} is not a valid tool|\A(?:unknown tool|no such (?:tool|function))\b'
    matches: ['<tool_use_error>no', 'foo is not a valid tool']
    rejects: ['A hammer is a valid tool.']
  - id: format.edit_refused
    where: opening
    means: failed
    reason: invalid_arguments
    patterns:
      - '\Ayour (?:proposed )?(?:edit|changes?) (?:has introduced|ha(?:s|ve) not been|w(?:as|ere) not)|\Ano (?:replacement|edit) was (?:performed|made)'
      - '\A(?:the )?(?:string|text|old_str\w{0,3}|search block)\b.{0,120} (?:not found|did not (?:appear|match))|\Afile has (?:not been read|been modified since)'
      - '\Ano file (?:is )?(?:currently )?open|\Ahunk #\d{1,3} failed|\Apatch (?:does not apply|failed)|\Afound \d{1,5} matches of the string to replace'
    matches: ['No replacement was performed.', 'String to replace not found in file.', 'No file open. Use open first.']
    rejects: ['Your edit has been applied.']
  - id: format.error_document
    where: markup
    means: failed
    patterns:
      - '\A(?:<\?xml[^>]{0,80}>\s{0,9})?(?:<[\w:]{1,30}[^>]{0,200}>\s{0,20}){0,2}<(?:\w{1,12}:)?(?:errors?|errorresponse|fault|(?:service)?exception(?:report)?)(?: [^>/]{0,200})?>(?!\s{0,9}(?:<\/|0<|false<|none<))'
      - 'body>\s{0,40}<(?:\w{1,12}:)?fault>|<b>(?:fatal|parse) error</b>:|<rsp stat="fail"|\A.{0,120}\s{0,9}<(?:status|ack)>(?:error|fail(?:ure|ed)?|request_denied)<'
    matches: ['<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', '<b>Fatal error</b>: out of memory']
    rejects: ['<reply><errors></errors></reply>', '<reply><error>0</error></reply>']
  - id: format.browser_action
    where: markup
    means: failed
    patterns: '^\W{0,30}(?:begin error message|(?:the following )?error (?:occurred )?(?:when executing|from) (?:the )?(?:last|previous) action)'
    matches: ['Error from previous action: no such element']
    rejects: ['Last action: click']
  - id: format.challenge_page
    where: title
    means: failed
    reason: auth
    patterns: '\A(?:just a moment|attention required|one more step|checking your browser|(?:please )?verify(?:ing)? (?:that )?you are (?:a )?human|are you a (?:human|robot)|robot (?:check|or human)|human verification|security check(?:point)?|pardon our interruption|(?:re|h)?captcha|ddos-guard|you have been blocked|request rejected|access to this page has been denied)\W{0,4}$'
    matches: ['Just a moment...', 'Attention Required!']
    rejects: ['Just a moment in time: a novel']
  - id: format.challenge_text
    where: brief
    means: failed
    reason: auth
    patterns: 'enable (?:javascript|js) and (?:cookies|disable)|verify (?:that )?you are (?:a )?human|detected unusual traffic|checking your browser before|complete the (?:captcha|security check)|incapsula incident'
    matches: ['Enable JavaScript and cookies to continue']
    rejects: ['We use cookies.']
  - id: format.placeholder
    where: brief
    means: withheld
    patterns:
      - '\A[\[<(*]{1,3}(?:\w{1,12}[ _]){0,3}(?:removed|redacted|blocked|filtered|withheld|censored|已屏蔽|已过滤|已移除)(?:[ :][^\]>)]{0,120})?[\]>)*]{1,3}$'
      - '\A\W{0,3}(?:(?:this|the|tool|call|execution|content|output|result|response|message|request|was|has|been) ){0,6}(?:removed|redacted|blocked|filtered|withheld|rejected) (?:by|due to|for) (?:[\w-]{1,20} ){0,3}(?:guardrail|policy|filter|moderation|safety)'
      - '\A(?:内容|结果)(?:已被?|被)(?:屏蔽|过滤|拦截|移除)'
    matches: ['[removed]', 'Tool execution was blocked by policy.']
    rejects: [Removed]
  - id: format.no_rows
    where: [brief, closing]
    means: empty
    patterns: '\A(?:\(0 rows\)|empty set\b|\(empty (?:array|list|set)[^)]{0,9}\)|empty dataframe|index: \[\]$|no rows selected)'
    matches: ['(0 rows)', 'Empty set (0.00 sec)']
    rejects: ['(10 rows)']
