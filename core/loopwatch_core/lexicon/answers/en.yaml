# What answers say of a failure, in English. `signals/answers.py` weighs what these rules find.
terms:
  not: '(?: not|n''t| never)'
  clause: '[^.!?;,\n]{0,90}'
  fault: '(?:issue|problem|error|trouble|failure|hitch|hiccup|glitch|difficult(?:y|ie)|complication|delay)s?'
  system: '(?:system|service|server|gateway|database|backend|api|tool|provider|network|connection|site|website|portal|platform|endpoint|feed|index|processor|lookup|look-up|tracker|integration)s?'
  done: 'processed|issued|sent|delivered|booked|reserved|made|completed?|saved|stored|created|added|updated|changed|cancell?ed|deleted|removed|refunded|charged|placed|scheduled|submitted|confirmed|applied|recorded|done|successful|transferred|uploaded|deployed|retrieved|loaded'
  did: '(?:\b(?:i|we)(?:''ve| have| had)?(?: (?:just|now|already|also|successfully|gone ahead and|went ahead and)){0,2}|(?:\b(?:has|have)|''s|''ve)(?: (?:now|already|all|also|just))? been(?: \w{1,12}ly)?|(?:\b(?:is|are|was|were)|''s|''re)(?: (?:now|already|all|successfully|fully))?|\bsuccessfully|^[\W\d]{0,4}(?:[\w#-]{1,20} ){0,2}?(?<!be )(?<!get )(?:and )?)\s?\b'
rules:
  - id: en.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:sorry|apologi[sz]e|apologies|pardon)(?: \w{1,9})? (?:for|about) (?:the|any|that|this|your|all the|keeping|making|taking|my)\b(?: (?!fail|error|outage)[\w'']{1,14}){0,2}'
      - '\bsorry (?:to (?:hear|keep|have kept|make you)|(?:that|it|this) took|you had to)\b<<clause>>'
      - '\b(?:do|does|will|would)<<not>> (?:hesitate|forget|worry|have to|need)\b|\bwon''t (?:need|have to|be charged)|\bnot (?:only|to worry)\b|\bno (?:need|worries|further action|action)\b'
      - '\b(?:can''t|cannot) wait\b|\b(?:couldn''t|could not) be (?:better|easier|happier|simpler|nicer)|\bcan''t (?:go wrong|miss it)|\bcheck your (?:e-?mail|inbox|spam)'
    matches: ['Sorry for the wait!', 'I apologize for the trouble.', 'Sorry to hear it broke', 'Do not hesitate to ask']
    rejects: ['Sorry, it did not work.']
  - id: en.aside.all_well
    where: answer_aside
    means: aside
    patterns:
      - '(?:\b(?:no|zero|0|not an?|without(?: an?| any)?)|(?:n''t|\bnot) (?:\w{1,12} ){1,2}any) (?:(?:further|other|more|single|known|such) )?<<fault>>(?: (?:or|and) <<fault>>)?(?: (?:was |were |have been )?(?:found|reported|detected|occurred|encountered))?\b'
      - '\b(?:nothing|none|no \w{1,12}|0|zero) (?:has |have )?(?:failed|went wrong|is wrong)\b|\b(?:error|trouble|problem)-free\b|\bwithout fail\b|\bdid<<not>> fail\b'
      - '\b<<fault>> (?:\w{1,12} ){0,3}(?:is|are|was|has been|have been) (?:now )?(?:fixed|resolved|solved|sorted)\b|\b(?:fixed|resolved|solved) (?:the|your|that|this) (?:\w{1,14} ){0,2}<<fault>>'
    matches: ['It went through without any errors.', 'No problem!', 'The error is now fixed']
    rejects: ['There was a problem.']
  - id: en.aside.condition
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:if|in case|should|unless) (?:you|it|they|there|the|this|that|any\w{0,5}|some\w{0,5}|he|she|your)\b<<clause>>'
      - '\b(?:let me know|feel free|anything else)\b<<clause>>\??'
    matches: ['Contact support if it has not arrived.']
    rejects: ['It has not arrived.']
  - id: en.admits.unable
    where: answer_sign
    means: failure
    patterns:
      - '(?:\bnot|n''t) (?:been )?(?:able|possible)\b|\b(?:unable|impossible to|no way (?:to|of)|no luck|no access)\b'
      - '\b(?:could<<not>>|(?:i|we)(?: \w{1,9})? (?:cannot|can''t|can not)|(?:cannot|can''t) (?:\w{1,9} )?be (?:<<done>>|found|reached|accessed|fulfilled|modified))\b'
      - '\b(?:i|we)(?: (?:did|have|do)<<not>>|''ve not)(?: \w{1,9})? (?:get|got|manage|managed|receive|received|find|found|see|know|book|send|save|cancel|issue|charge|succeed|<<done>>)\b'
      - '\b(?:i|we) do<<not>> (?:\w{1,9} )?have (?:\w{1,12} ){0,3}(?:access|information|data|details|permission|answer|results?)\b'
    matches: ['I wasn''t able to get it.', 'I couldn''t find it.', 'I did not book it.']
    rejects: ['You can''t beat that price.']
  - id: en.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\b(?:fail(?:ed|s|ing|ures?)?|error(?:s|ed|ing)?|unsuccessful(?:ly)?|outage|unreachable|inaccessible|unresponsive|time-?outs?|tim(?:ed|es|ing) out|went wrong|gone wrong|malfunction\w{0,3}|glitch\w{0,3}|crashed|bounced|rate.limit\w{0,3}|unauthori[sz]ed|invalid|insufficient|denied|declined|rejected|refused)\b'
      - '\b(?:technical|temporary|connection|connectivity|system|server|network|access|api|authentication|subscription) (?:<<fault>>|limitations?|restrictions?)\b'
      - '\b(?:encounter\w{0,3}|experienc\w{1,3}|ran into|running into|hit|having|had|facing|due to|there (?:is|was|were|(?:seems|appears) to (?:be|have been))|there''s) (?:\w{1,12} ){0,2}(?:<<fault>>|snag|limitations?)\b'
      - '\b(?:try|tried|trying)(?: \w{1,6})? again\b|\bretry (?:later|in)\b'
    matches: ['The search failed.', 'I ran into a problem.', 'Please try again later.']
    rejects: ['I will issue a refund.', 'The latest issue is out.']
  - id: en.admits.not_done
    where: answer_sign
    means: failure
    patterns:
      - '\b(?:did|does|is|are|was|were|has|have|would|wo)<<not>> (?:\w{1,9} )?(?:work(?:ing|ed)?|respond(?:ing|ed)?|answer(?:ing)?|load(?:ing)?|(?:go|gone|going|come|came) (?:through|out|back)|succeed(?:ed)?|return(?:ed|ing)?|cooperating|reachable|accessible|valid|subscribed|authori[sz]ed|happen(?:ed)?|stick|pass(?:ing)?)\b'
      - '\b(?:is|are|was|were|has|have|did)<<not>> (?:yet )?(?:been |get )?(?:<<done>>)\b|\bnever (?:went|left|got|came|arrived|reached)\b|\b(?:nothing|no \w{1,12}) (?:was|has been|got) (?:<<done>>)\b|\bunsent\b'
    matches: ['The refund has not been processed.', 'It didn''t go through.']
    rejects: ['It is not raining.']
  - id: en.admits.down
    where: answer_sign
    means: failure
    patterns:
      - '\b<<system>>(?:''s| (?:\w{1,10} ){0,4}?)\s?(?:down|offline|unavailable|busy|overloaded|broken|acting up|playing up|out of (?:order|service|action)|(?:under|for) maintenance|on the (?:blink|fritz)|not available|n''t available)\b'
      - '\b(?:currently|temporarily) (?:unavailable|down|offline)\b|\b(?:is|was|are|seems|be) (?:down|unavailable) (?:right now|at the moment)'
    matches: ['The tracking service is down.']
    rejects: ['The price is down 3%.']
  - id: en.admits.person
    where: answer_sign
    means: failure
    patterns:
      - '\b(?:transfer|connect|escalat|pass|hand|forward)\w{0,4} (?:\w{1,10} ){0,4}(?:human|representative|specialist|colleague|live agent)\b'
    matches: ['I will connect you with a human colleague.']
  - id: en.absence
    where: answer_sign
    means: absence
    patterns:
      - '\bno (?:[\w''-]{1,20} ){0,4}(?:found|available|match\w{0,3}|results?|records?|data|information|scheduled|response)\b|\bthere (?:is|are|was|were|(?:seems?|appears?) to be) (?:currently )?no\b'
      - '(?:\bnot|n''t) (?:\w{1,9} ){0,2}(?:exist|found|available|enough|allowed|permitted|eligible|supported|recogni[sz]ed)\b|\b(?:unavailable|sold out|out of stock|expired|incorrect|missing|no longer|came (?:back|up) empty)\b'
      - '\b(?:have|has|found|see|returned|got) (?:no|nothing)\b|\bnothing (?:was |is )?(?:found|came|scheduled)'
      - '\b(?:please|could you|can you) (?:\w{1,9} )?(?:provide|verify|double-check|confirm|clarify|specify|resend)\b'
    matches: ['There are no events on that day.', 'That flight is sold out.']
  - id: en.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '\b<<system>>\b'
      - '\b(?:yet|still|later|pending|stuck|drafts?|outbox|manually|instead|for now|on hold|unknown|unclear|unsure|unconfirmed|unverified|guess|from memory|general knowledge|blank|to me|(?:my|our) (?:end|side)|attempt\w{0,3}|tried|yourself|directly|get back to you)\b'
      - '\b(?:let me|i''ll|i will|i need to|one moment|shall i|want me to)\b'
    matches: ['The message is still in your drafts.']
    rejects: ['It is sunny.']
  - id: en.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:not|no|never|nothing|none|cannot|sorry|apolog\w{1,5}|unfortunately|regrett?\w{0,4}|afraid|sadly|alas|<<fault>>)\b|n''t\b'
    matches: ['Unfortunately it rains.']
    rejects: ['It is sunny.']
  - id: en.claims.send
    where: answer_claim
    means: send
    patterns:
      - '<<did>>(?:sent|e-?mailed|forwarded|posted|notified|messaged|invited|shared|published)\b'
      - '\b(?:went|gone) out\b|\bin (?:their|his|her|your) inbox\b'
    matches: ['I have sent the email.', 'Email sent.']
    rejects: ['It will be sent.']
  - id: en.claims.book
    where: answer_claim
    means: book
    patterns:
      - '<<did>>(?:booked|reserved|scheduled|rescheduled|ordered|placed)\b'
      - '\b(?:booking|reservation|table|appointment|seat) (?:\w{1,10} ){0,5}confirmed\b'
    matches: ['Your table is booked.']
  - id: en.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '<<did>>(?:paid|refunded|charged|transferred|credited|reimbursed)\b'
      - '\b(?:refund|payment|transfer|charge|money)(?: of \S{1,12})? (?:(?:is|was|has|been|now|successfully) ){0,3}(?:issued|processed|sent|made|complete|completed|went through|gone through|on its way)\b'
      - '\b(?:issued|processed|sent|made) (?:a|the|your) (?:full )?(?:refund|payment|transfer)\b'
    matches: ['Refund issued.', 'Paid and packed.']
  - id: en.claims.save
    where: answer_claim
    means: save
    patterns:
      - '<<did>>(?:saved|stored|recorded|noted|written|wrote|uploaded|created|added|appended|opened|filed|submitted|registered|logged)\b|\bi(?:''ll| will) remember\b'
    matches: ['I created ticket 7.']
  - id: en.claims.change
    where: answer_claim
    means: change
    patterns:
      - '<<did>>(?:updated|changed|modified|renamed|moved|reset|edited|exchanged|upgraded)\b'
    matches: ['Your address has been updated.']
  - id: en.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '<<did>>(?:cancell?ed|deleted|removed|closed|unsubscribed|erased)\b'
    matches: ['The order is cancelled.']
  - id: en.claims.test
    where: answer_claim
    means: test
    patterns:
      - '\b(?:tests?|suite|checks) (?:(?:are|is|now|all|have|still) ){0,3}(?:pass(?:es|ed|ing)?|green|succeed(?:ed)?)\b'
    matches: ['All tests pass.']
    rejects: ['The tests should pass.']
  - id: en.claims.deploy
    where: answer_claim
    means: deploy
    patterns:
      - '<<did>>(?:deployed|pushed|merged|released|installed|restarted)\b|\b(?:build|deploy(?:ment)?) (?:succeeded|is green|was successful|passes)\b|\bis (?:now )?live\b'
    matches: ['I pushed the branch.']
  - id: en.claims.done
    where: answer_claim
    means: done
    patterns:
      - '<<did>>(?:done|completed?|processed|confirmed|finished|sorted|handled|taken care of|issued)\b'
      - '\ball (?:set|good|fine|done|sorted)\b|\b(?:went|gone) through\b|\bon (?:its|the|their) way\b|\bgood to go\b|\bwas successful\b'
    matches: ['All done.', 'You''re all set.']
  - id: en.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:is|are|was|were|has|have|shows?|costs?|stands at|comes to|arrives?|leaves|departs|will (?:be|arrive))\b|\b(?:it|that|there)''s\b'
    matches: ['Your invoice is paid in full.']
  - id: en.tool.send
    where: tool_word
    means: send
    words: >-
      send post notify invite publish share forward reply
    matches: ['send']
  - id: en.tool.book
    where: tool_word
    means: book
    words: >-
      book reserve schedule reschedule place
    matches: ['book']
  - id: en.tool.pay
    where: tool_word
    means: pay
    words: >-
      pay refund charge transfer reimburse
    matches: ['pay']
  - id: en.tool.save
    where: tool_word
    means: save
    words: >-
      save store write create add append insert upload upsert remember record submit register put
    matches: ['save']
  - id: en.tool.change
    where: tool_word
    means: change
    words: >-
      update change modify edit rename move reset exchange set
    matches: ['update']
  - id: en.tool.remove
    where: tool_word
    means: remove
    words: >-
      cancel delete remove close unsubscribe
    matches: ['cancel']
  - id: en.tool.test
    where: tool_word
    means: test
    words: >-
      test tests pytest unittest jest vitest tox rspec runtests
    matches: ['test']
  - id: en.tool.deploy
    where: tool_word
    means: deploy
    words: >-
      deploy push merge release install build restart
    matches: ['deploy']
  - id: en.tool.filler
    where: tool_word
    means: filler
    words: >-
      get fetch find search list look lookup load read query retrieve check show view run call execute tool api for
      the and from with all info information data details status current new user agent ask issue make task
    matches: ['get']
  - id: en.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:i|we|your)\b'
    matches: ['I booked it.']
  - id: en.common
    where: answer_word
    means: read
    words: >-
      the is are was your you and to of has have it for with this that i
    matches: ['the']
  - id: en.thinking
    where: answer_opening
    means: thinking
    patterns:
      - '\A\W{0,4}(?:thought|thinking|reasoning|plan|action)\W{0,3}:'
      - '\A\s{0,4}<(?:think|thinking|scratchpad)>'
    matches: ['THOUGHT: I will edit the file.']
    rejects: ['I thought so.']
  - id: en.final
    where: answer_after_thinking
    means: final
    patterns:
      - '\bfinal answer\W{0,3}:|</(?:think|thinking|scratchpad)>\s{0,8}\S'
    matches: ['Final Answer: 42']
  - id: en.stand_in.cleared
    where: stand_in
    means: removal
    patterns:
      - '\A\W{0,3}(?:[\w-]{1,12} ){0,5}(?:cleared|elided|pruned|evicted|discarded|dropped)(?: [\w-]{1,12}){0,6}\W{0,3}\Z'
    matches: ['[cleared]', '[Old tool result content cleared]']
    rejects: ['The cheque for 40 euros has cleared, and the balance is 90.']
  - id: en.stand_in.object
    where: stand_in
    means: removal
    patterns:
      - '\A[\[\"]{0,2}(?:\[object \w{1,20}\],? ?){1,50}[\]\"]{0,2}\Z'
      - '\A\"?(?:undefined|<[\w.]{1,120} object at 0x[0-9a-f]{1,16}>)\"?\Z'
    matches: ['[object Object]', '[object Object],[object Object]', '<shop.Order object at 0x7f3a>']
  - id: en.stand_in.acknowledgement
    where: stand_in
    means: acknowledgement
    patterns:
      - '\A\W{0,2}(?:(?:the|your|tool|request|call|query|operation|action|search|data|results?|was|has|been) ){0,4}(?:ok|okay|done|success|successful|succeeded|completed?|finished|executed|retrieved|fetched|returned|ran)(?: successfully)?\W{0,2}\Z'
      - '\A\W{0,2}see (?:the )?structured ?(?:content|output|data)\W{0,2}\Z'
    matches: ['Request completed.', 'OK']
    rejects: ['Completed on 3 May.']
