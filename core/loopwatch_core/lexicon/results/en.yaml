# English. The first rule that fits wins, so those that say "this is fine" come first.
terms:
  start: '\A[^\w\s#]{0,3} ?'
  lead: '\A\W{0,3}(?:(?:(?:i.m |we.re |we are )?sorry|(?:whoa(?: there)?, )?slow down|oops|whoops|uh.oh|unfortunately|apologies|warning)\W{1,3}(?:but )?)?'
  # A few words that are no count, no commit and no denial.
  subject: '(?!\d{1,9} |[0-9a-f]{6,40} )(?:(?!(?:no|nothing|none|if|when|why|how|fix|fixed)\b)\S{1,160} ){0,6}?'
  is: '(?:(?:is|are|was|were|has|have|been|being|currently|temporarily|now|still) ){0,3}'
  process: 'payment|charge|transaction|transfer|refund|deployment|deploy|rollout|release|build|job|pipeline|workflow|run|backup|delivery|shipment|migration|launch|tests?|check|inspection|attempt'
  system: 'service|server|api|backend|upstream|endpoint|database|db|system|site|host|network|gateway|provider|index|model|resource|store'
  secret: 'token|key|session|credentials?|certificate|subscription|licen[sc]e|trial|password|login|link'
rules:
  - id: en.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns:
      - '\A\W{0,3}(?:[\w-]{1,20}\W{1,2}){0,4}?(?:no|0|zero|without) (?:[a-z]{1,12} )?(?:errors?|failures?|problems?|issues?|warnings?|conflicts?|violations?|vulnerabilities)(?: (?:were |was )?(?:found|detected|reported|occurred)\b|[.,!]|$)'
      - '\A\W{0,3}(?:errors?|failed|failures?)\W{1,3}(?:0(?![\w.])|none\W{0,2}$|null$|\[\]|\d{1,6}, )'
      - '\A(?:[\w-]{1,24} ){0,2}(?:standard|mean|margin of|last|squared|absolute|relative|sampling|training|test) error:'
    matches: ['No errors found.', 'Build finished with 0 errors', 'Failed: 0, Passed: 12', 'Standard error: 0.4']
    rejects: ['Error: no such file', 'No results found']
  - id: en.error_label
    where: [opening, closing]
    means: failed
    patterns: '<<start>>(?:(?:tool[ _]|fatal )?error|fatal|failed|failure|exception)(?: ?[\[(]?[A-Z]{0,4}-?\d{1,6}[\])]?)? ?(?: \(\w{5}\))?(?:[:：!\])]|[-–—] |\.?$)'
    matches: ['Error: upstream 503', '[error] rate limit hit', 'ERROR 1064 (42000): near FROM']
    rejects: ['Error handling in Python', '# Error']
  - id: en.error_while
    where: opening
    means: failed
    patterns:
      - '<<start>>error (?:(?!handling|logging|reporting|tracking|monitoring|checking and|correcting)\w{2,20}ing|occurred|encountered|while|during|when|from|response from|code:|in \w{2,20}ing\b|(?:in|on|with|at) [^:]{1,80}:)'
      - '<<lead>>(?:an? |there (?:was|has been|is) an? |(?:i |we )?(?:encountered|ran into|hit|got) an? )(?:\w{1,12} ){0,2}(?:error|exception|problem|issue)(?: (?:has |was )?(?:occurr?ed|encountered|raised|while|\w{2,20}ing)|[:.]|$)'
      - '<<start>>(?:(?![0-9a-f]{6,40} |fix(?:e[sd])? |handle |add |el |un |the |this )[\w.''-]{1,24} ){1,3}(?:error|exception)(?: -?\d{1,6}| \([\w .-]{1,30}\))?:|<<start>>(?:http|api|mcp) error\b'
    matches: ['Error fetching weather', 'An error occurred.', 'Database error: locked']
    rejects: ['Error handling in Python', 'a1b2c3 Fix error: typo']
  - id: en.failed_to
    where: opening
    means: failed
    patterns: '<<start>>(?:failed|unable) to \w(?![^.:]{0,80}\?)'
    matches: ['Failed to fetch the page']
    rejects: ['Unable to log in? Reset your password.']
  - id: en.process_failed
    where: [opening, message]
    means: reported
    patterns:
      - '<<start>>(?:(?!\d)[\w.''"`-]{1,40} ){0,3}<<process>> (?:\S{0,20}\d\S{0,20} )?(?:has |was )?(?:failed|declined|rejected)(?::| with| after| due| because| at| on|[.!]|$)'
      - '\A(?:the|your|their|his|her) (?:(?!request|query|search|call|command|tool|lookup|connection|operation)[\w-]{1,24} ){1,3}failed because'
    matches: ['The payment failed because the card had expired.', 'Build 41 failed at step 3']
    rejects: ['The request failed because of a timeout', 'Failed payments are retried']
  - id: en.call_failed
    where: opening
    means: failed
    patterns: '<<start>>(?:(?!\d|[0-9a-f]{6,40} )[\w.''"`-]{1,40} ){1,4}(?:failed(?::| with| after| due| because)|timed out\b)'
    matches: ["Tool 'x' failed after 2 attempts", 'The request timed out.']
    rejects: ['3 failed with warnings']

  - id: en.nothing_found
    where: [brief, message]
    means: empty
    patterns:
      - '<<lead>>(?:\[\w{1,8}\] )?(?:(?:i |we )?(?:found |returned |there (?:are|is|were|was) )?(?:no|0|zero) (?!such |success)(?:[\w-]{1,24} ){0,4}?(?:results?|match(?:es|ed|ing)?|hits?|found|records?|documents|rows|entries|items|data|available)\b)'
      - '<<lead>>(?:nothing (?:was )?(?:found|matched|to show)|(?:i |we )?(?:could not|couldn.t|did not|didn.t) find any|(?:search )?results:$)'
      - '\A(?:the |your )?(?:search|query)\b.{0,100} (?:(?:returned|found|gave|yielded|produced) (?:no|0|zero)\b|did(?: not|n.t) (?:match|return) any)'
    matches: ['No results found.', 'Your search for x did not match any documents.']
    rejects: ['No such file', 'Found 3 results']
  - id: en.could_not
    where: brief
    means: failed
    patterns:
      - '<<lead>>(?:(?:i|we)(?:.m)? (?:was |were |am |are )?)?(?:could not|couldn.t|(?:cannot|can.t|can not) (?!be |wait)|(?:unable|not able|failed) to (?![^.:]{0,80}\?)|wasn.t able)'
      - '<<lead>><<subject>>(?:(?:could not|couldn.t) be \w{2,20}(?:ed|nt|nd|ad|de)\b|(?:was|were) not (?:sent|saved|created|updated|deleted|stored|delivered|processed|applied)|did(?: not|n.t) (?:respond|go through|work\W{0,2}$))'
      - '<<lead>>(?:something went wrong|that did(?: not|n.t) work|no (?:luck|dice|can do)\b|nope\b)|\b(?:try again|retry|come back) (?:later|in (?:a|\d)|after \d|tomorrow|shortly)'
    matches: ["Sorry, I couldn't reach the server.", 'The email could not be sent.', 'Busy. Try again later.']
    rejects: ['Cannot be combined with other offers.']
  - id: en.refused
    where: brief
    means: failed
    patterns:
      - '<<lead>>(?:insufficient \w|not enough \w|bad credentials|not (?:authenticated|authori[sz]ed|allowed|permitted|implemented|logged in)|unauthori[sz]ed\b(?! \w{1,20} (?:is|are))|forbidden\W{0,3}$|too many requests|(?:authentication|authorization|login|payment|subscription|api key) (?:is )?required)'
      - '<<lead>>(?:you(?: are|.re) not (?:subscribed|authori[sz]ed|allowed|logged)|you (?:do not|don.t) have (?:the )?(?:permission|access|enough|sufficient)|you(?: have|.ve)? (?:exceeded|reached|hit) (?:the|your) .{0,40}(?:limit|quota)|you(?: have|.ve|.re| are) (?:used (?:up|all)|run out of|out of|over (?:the|your))|you must (?:be logged|log ?in|sign)|please (?:upgrade your|log ?in|sign in|authenticate|provide a valid|enter a valid))'
      - '<<lead>><<subject>>(?:(?:permission|access|request) <<is>>denied|(?:card|order|booking) <<is>>(?:declined|rejected)\b|(?:limit|quota|deadline|credits?|retries|budget|pool) <<is>>(?:exceeded|reached|exhausted|used up)|<<secret>> <<is>>(?:expired|revoked|invalid|missing|not (?:set|valid|configured))|account <<is>>(?:locked|suspended|disabled)\W{0,2}(?:$|due|after|please|contact))'
    matches: ['Insufficient funds', 'Your session has expired.', 'Monthly quota exceeded']
    rejects: ['Forbidden City opens at 8:30', 'No limit reached']
  - id: en.bad_input
    where: brief
    means: failed
    patterns:
      - '<<lead>>(?:invalid \w|missing (?:required|parameter|argument|field|api)|malformed \w|unsupported \w|unrecognized \w|(?:unknown|wrong|incorrect) (?:command|parameter|argument|field|action|method|column|function|option|symbol|error|password|format)|bad request)'
      - '<<lead>><<subject>>(?:is not a (?:valid |\w{1,9} file)|is invalid\b|is out.of.(?:bounds|range)|is too (?:long|large|big|far)\b|(?:parameter|argument|field|property) \S{0,40} ?is (?:required|missing)|already exists\W{0,2}$)'
    matches: ['Invalid date', 'x is not a valid ticker', 'Parameter q is required']
    rejects: ['The ticket is valid until May', 'Unknown Pleasures (1979)']
  - id: en.not_found
    where: brief
    means: failed
    patterns: '<<lead>>(?:no such \w|no (?:[\w-]{1,20} ){1,2}(?:named|called|with (?:the |that |this )?(?:id|name|label|key))\b|<<subject>>(?:not found\W{0,3}(?:$|in |for |at |on |with |please|\w{1,9}\W{0,2}$)|(?:does not|doesn.t) exist))'
    matches: ['Order 12 not found.', 'no such table: x']
    rejects: ['Nothing here was not found wanting by the judges']
  - id: en.outage
    where: brief
    means: failed
    patterns:
      - '<<lead>>(?:internal (?:server )?error|bad gateway|gateway time|timed out|timeout\b(?: after| error| exceeded| while| of \d|\W{0,3}$)|out of memory|(?:no space left|disk (?:is )?full))'
      - '<<lead>><<subject>>(?:connection <<is>>(?:refused|reset|error|lost|closed|aborted|dropped)|(?:temporarily|currently) unavailable|is unreachable|<<system>> <<is>>(?:unavailable|unreachable|down\b|offline|overloaded|busy|not (?:available|responding|reachable)|(?:under|undergoing) maintenance))'
      - '<<lead>>(?:the )?(?:query|request|operation|process|command|execution|statement|transaction|task|call) <<is>>(?:killed|aborted|terminated|interrupted|rolled back|throttled|refused|blocked|timeout)|<<lead>>(?:message|e?-?mail) bounced'
    matches: ['Service temporarily unavailable', 'The database is down.', 'Query aborted by the server']
    rejects: ['Timeout is set to 30 s', 'The server is up']
  - id: en.ends_in_failure
    where: brief
    means: failed
    patterns: '<<lead>>(?:(?!\d|no |none |from |[0-9a-f]{6,40} )[\w-]{1,24} ){1,3}(?:failed|error|unsuccessful)(?:[.!]?$|\. please| to \w| \(| [-–—] )'
    matches: ['Upload failed.', 'Syntax error']
    rejects: ['12 passed, 0 failed']

  # The grammar of failure, anywhere in a short text. It does not count after an aside: a condition, or good news.
  - id: en.tells_of_failure
    where: sentence
    means: failed
    patterns:
      - '\b(?:could(?: not|n.t)|unable to|(?:was|were)(?: not|n.t) able|not found|(?:does|do)(?: not|n.t) exist|no such \w|went wrong|timed out|not be (?:found|reached))\b'
      - '\b(?:failed|unsuccessful)\b(?! (?:\w{1,12} )?(?:attempts|logins|jobs|tests|payments|builds|runs|requests|items|tasks))|\bfailure (?:in|to|while|during|when|\w{2,20}ing)\b'
      - '\b(?:an?|unknown|unexpected|internal|fatal|syntax|parse|server|network|i/o|read|write) (?:\w{1,12} )?error\b(?! (?:rate|budget|handl|count|message|page|log|report|bar))|\berror (?:(?!handling|logging|reporting|tracking)\w{2,20}ing|occurr?ed|returned|was|while|during|in|on|at|from)\b|\A\W{0,3}(?:\w{1,12} )?error ?[,;(]'
      - '\b(?:invalid|malformed|unrecogni[sz]ed|unsupported|unauthenticated|unreachable)\b|\bnot (?:an? )?(?:valid|recogni[sz]ed|correct|authori[sz]ed|authenticated|configured|implemented)\b|\bout of range\b|\b(?:lacks?|(?:do|does)(?: not|n.t) have) (?:\w{1,12} ){0,2}(?:permissions?|access|privileges|rights)\b'
      - '\b(?:was|were|has|have)(?: not|n.t) (?:been )?(?:provided|specified|given|supplied|accepted|completed)\b|\b(?:was|is|been) (?:denied|refused)\b|\byou (?:passed|provided|gave|sent|entered|specified) is (?:empty|wrong|not)|\bis missing (?:an?|the) '
    matches: ['Getting the list failed', 'The server sent an invalid reply']
    rejects: ['There were five failed logins']
  - id: en.cannot_be_done
    where: sentence
    means: reported
    patterns:
      - '\b(?:cannot|can.t|can not|may not be|must not)\b(?! wait)|\b(?:not|n.t) (?:\w{2,12}ly )?(?:allowed|permitted|supported|possible|eligible)\b'
      - '\b(?:(?:is|are) (?:required|missing|incorrect|too (?:long|short|large|big|small))\W{0,2}(?:$|[.:(])|(?:has|have) expired|already (?:exists|in use|taken|been (?:taken|used))|(?:do|does)(?: not|n.t) match|exceeds the (?:max|limit|allowed))'
      - '\A\W{0,3}(?:you (?:need|have) to (?:be|log|sign|authenticate|provide|specify)|please (?:provide|specify)\b)|\bmust (?:be (?:an? |one of|between|at (?:least|most)|less|greater|unique|set|specified|provided|positive)|specify|provide)'
    matches: ['You cannot remove your last address.']
    rejects: ['You can remove it.']
  - id: en.aside
    where: aside
    means: ok
    patterns:
      - '\b(?:if|unless|whether|in case|when|whenever|why|which|who|(?:is|are) about(?! to)|expected(?= error| fail))\b|\A(?:issue|ticket|bug|label|tag|subject|title)\b|\bcan(?:not|.t| not) be (?:undone|reversed|reverted)|\b(?:no|0|zero|without|none)\b(?: \w{1,16}){0,2} (?:errors?|fail|invalid)|(?:\A|[,:;(] ?|\b(?:and|with) )\d{1,9} (?:\w{1,16} )?(?:fail|invalid|error)'
      - '(?<!not )(?<!n.t )(?<!not be )(?<!not been )\b(?:success(?:ful(?:ly)?)?|succeeded|confirmed|(?:has|have) been (?!denied|refused)\w{2,20}(?:ed|nt|et))\b(?!.{0,80}\bbut\b)'
      - '\A\W{0,3}(?:(?!not |no |be |cannot |\w{1,6}n.t |fail|invalid|unable)\S{1,40} ){0,4}(?:done|ok|changed|posted|filed|submitted|delivered|created|updated|deleted|removed|saved|sent|added|fixed|resolved|logged|recorded|noted|stored|booked|scheduled|cancell?ed|marked|reported|opened|closed|skipped|ignored|cleared|filtered|imported|processed)\b(?! an? )|\A\W{0,3}(?:created|updated|deleted|removed|renamed|moved|saved|sent|added|fix(?:e[ds])?|resolved|logged|recorded|noted|stored|marked|opened|closed|skipp\w{2,3}|ignor\w{2,3}|cleared|found|remembered|warning|note|hint|tip|notice)\b'
    matches: ['Booking confirmed. It cannot', 'Call us if it failed', 'The thread is about an invalid key']
    rejects: ['It was not successful']

  # An object that holds only a message needs less to count as a failure than a text does.
  - id: en.message_of_success
    where: message
    means: ok
    patterns: '\A(?!.{0,200}\b(?:not?|never|cannot|unable|already|must|only|but|fail\w{0,3}|invalid)\b|.{0,200}n.t\b).{0,200}\b(?:success\w{0,5}|ok|okay|done|complete[d]?|created|updated|deleted|removed|saved|sent|added|accepted|queued|scheduled|started|received|confirmed|cancell?ed|stored|submitted|resolved|fixed|cleared|logged|healthy|welcome|hello|pong)\b'
    matches: ['Item deleted successfully', 'Error report sent']
    rejects: ['Item was not deleted', 'unsuccessful']
  - id: en.message_of_failure
    where: message
    means: failed
    patterns:
      - '\A.{0,80}\b(?:error|exception|invalid|failed|failure|denied|forbidden|unauthori[sz]ed|unauthenticated|unreachable|unavailable|unsupported|malformed|exceeded|expired|deprecated|incorrect|timeout|timed out|out of range)\b(?! (?:rate|budget|handling|count))'
      - '\A.{0,80}\b(?:not (?:found|valid|a valid|allowed|supported|available|provided|authori[sz]ed|subscribed|permitted|recognized)|(?:is|are) (?:required|missing|mandatory|disabled)|(?:parameter|field|argument)s? (?:required|missing)|must (?:be|have|provide|contain|not)|too (?:many|long|large|short|far)|(?:does not|doesn.t) exist|rate limit|premium endpoint|no success)'
      - '\A\W{0,3}(?:missing |wrong |bad |unknown |please (?:provide|enter|specify|check|use|pass)|cannot |no route)|\A\[\w\d{3,6}\] no \w'
    matches: ['The date is not valid', 'Please provide a city', 'limit must be below 100']
    rejects: ['Your table is ready', 'The error rate is 2%']
  - id: en.error_page
    where: title
    means: failed
    patterns:
      - '\A(?:(?:http |error |http error |http status )?[45]\d\d\W{0,3})?(?:(?:an? )?(?:\w{1,14} ){0,2}error(?: occurred| page| response| report| [45]\d\d| \d{4})?|(?:the )?(?:page|file|site|resource|object|app|deployment)? ?not found|forbidden|unauthorized|access denied|bad (?:request|gateway)|too many requests|(?:service|site) (?:temporarily )?(?:unavailable|suspended)|gateway time-?out|method not allowed|no such app|web server is down|(?:site |down for |under )maintenance|account suspended)(?<!and error)(?<!of error)(?: \([45]\d\d\))?\W{0,3}$'
      - '\A(?:error |http error |http status )[45]\d\d\b|\A(?:40[0134]|50[0234])$|\A(?:oops|sorry|we.re sorry)?\W{0,3}(?:but )?something went wrong|\Athis (?:site|page) (?:can.t be|isn.t working|could not be found)|\Athe page you .{1,30} (?:doesn.t|does not) exist|\A(?-i:\w{2,40}(?:Error|Exception)) at /'
    matches: ['404 Not Found', 'Application Error', 'Page not found', 'Service Unavailable']
    rejects: ['Trial and error', 'Error handling in Go', 'Forbidden City']
  - id: en.explains
    where: context
    means: explanation
    patterns:
      - 'this (?:error|exception|message|status)(?: code)? (?:occurs|happens|means|is (?:raised|thrown|caused)|indicates|usually)|what it means|stack overflow$|how to (?:fix|solve|resolve)|steps to reproduce'
      - '^#{1,3} \w|^(?:solution|symptoms?|workaround)\b|\b(?:mdn|wikipedia)$|解决方[法案]'
      - '\b(?:c[oó]mo (?:solucionar|resolver|corregir|corrigir)|comment (?:résoudre|corriger|réparer)|so beheben sie|как (?:исправить|устранить|решить))|如何(?:解决|修复)|(?:対処|解決)(?:方法|法)|해결 ?방법'
    matches: ['This error occurs when a key is missing', 'How to fix it']
    rejects: ['Error: no such key']
  # A tool that translates or rewrites text fails only if it speaks of its own work.
  - id: en.own_work
    where: context
    means: own_work
    patterns: 'translat|summar|traduc|traduz|tradui|übersetz|перев[ое]|翻译|翻訳|번역|\bapi\b|quota|rate.?limit|language|idioma|langue|sprache|язык|语言|言語|언어'
    matches: ['Translation failed', 'Error: unsupported language']
    rejects: ['Error: file not found']
  # A tool that fetches logs fails only if it speaks of getting at them.
  - id: en.log_access
    where: context
    means: log_access
    patterns: '\A.{0,80}\b(?:logs?|log group|pods?|containers?|namespaces?|from server|kubectl)\b'
    matches: ['Error from server (NotFound)', 'Failed to fetch logs']
    rejects: ['Error: the database is locked']
