# Why a call failed, in every language. The text has had CamelCase and snake_case split into words.
rules:
  # A cause outranks the status code beside it: these come as 400 or 404, and no caller could have avoided them.
  - id: cause.part_is_gone
    where: cause
    means: failed
    reason: unavailable
    patterns:
      - '\b(?:no such|unknown|undefined|non ?existent) (?:table|index|collection|bucket|database|keyspace|queue|topic|host)\b|\binvalid object name'
      - '(?<!of )(?<!in )(?<!for )\b(?:table(?! \d)|relation|index(?! -?\d)|collection|bucket|database|keyspace|queue|model|api deployment)(?: or view)?(?: (?!row|record|item|entry|key|id)\S{1,80}){0,5}? (?:is |was )?(?:not found|does not exist|doesn.{1,2}t exist)'
      - '\b(?:model|api|endpoint|version)\b.{0,80}\b(?:deprecated|decommissioned|retired|sunset|discontinued|shut down|no longer (?:available|supported))|\bdeployment not found'
      - '\berrno 2\W.{0,160}(?:\bcreds?\b|credentials|secrets?\b|\.pem\b|\.env\b|\.crt\b)'
    matches: ['no such table: orders', 'relation "orders" does not exist', 'the model ada has been retired']
    rejects: ['order 12 not found', 'column "x" of relation "orders" does not exist', 'table 12 not found']
  - id: cause.access_lapsed
    where: cause
    means: failed
    reason: auth
    patterns:
      - '\b(?:session|token|key|credentials?|subscription|certificate|licen[sc]e|trial) (?:has |have |is |was )?(?:expired|been revoked|revoked|not valid|invalid|not found(?<=session not found))|\b(?:expired|invalid) (?:session|grant|api key|access token)|\bapi key (?:is )?(?:missing|required|not)|payment required|credit balance'
      - 'sesi[oó]n.{0,12}(?:expir|caduc)|sessão.{0,12}expir|session a expiré|sitzung.{0,12}abgelaufen|сесси.{0,12}ист[её]к|(?:会话|登录|令牌).{0,4}(?:过期|失效)|セッション.{0,8}切れ|세션.{0,6}만료'
    matches: ['session expired', 'invalid session id']
    rejects: ['the coupon has expired']
  - id: cause.reply_is_malformed
    where: cause
    means: failed
    reason: parse_error
    patterns: 'validation errors? for (?:\w{1,30} ){0,3}(?:reply|response|result|output)\b|response validation'
    matches: ['1 validation error for weather response']
    rejects: ['1 validation error for search arguments']
  - id: cause.store_is_misconfigured
    where: cause
    means: failed
    reason: exception
    patterns: 'dimension (?:error|mismatch)|\b(?:vector|embedding)s? .{0,40}dimension|expected \d{1,5} dimensions|could not broadcast input|\bno module named'
    matches: ['vector dimension error: expected dim: 4, got 6']
    rejects: ['invalid dimensions for a parcel']

  - id: reason.bad_call
    where: reason
    means: failed
    reason: invalid_arguments
    patterns: 'model retry|tool retry|validation error|unexpected keyword|required (?:positional|keyword|property)|invalid (?:argument|param|input|tool)|32602|not a valid tool|unknown tool|参数(?:错误|无效|不)|缺少.{0,8}参数'
    matches: ['got an unexpected keyword argument']
    rejects: ['invalid key']
  - id: reason.timeout
    where: reason
    means: failed
    reason: timeout
    patterns: 'time[ -]?out|timed ?out|deadline exceeded|超时|逾時|tiempo de espera|tempo (?:limite|esgotado)|délai.{0,20}(?:dépassé|expiré)|zeitüberschreitung|タイムアウト|시간.{0,2}초과|тайм-?аут|время ожидания'
    matches: ['read timed out', 'Zeitüberschreitung']
    rejects: ['time is up']
  - id: reason.rate_limited
    where: reason
    means: failed
    reason: rate_limited
    patterns: 'rate.?limit|too many requests|quota|throttl|resource exhausted|query limit|限流|频繁|配额|频率|demasiadas (?:solicitudes|peticiones)|cuota|muitas (?:requisições|solicitações)|trop de requêtes|zu viele anfragen|kontingent|リクエスト.{0,6}(?:多すぎ|上限)|요청.{0,6}(?:많|한도)|много запросов|лимит запросов'
    matches: ['rate limit exceeded', 'Trop de requêtes']
    rejects: ['exchange rate missing']
  - id: reason.auth
    where: reason
    means: failed
    reason: auth
    patterns:
      - 'unauthori[sz]ed|unauthenticated|not subscribed|not auth|authentication|forbidden|(?:permission|access|request) (?:is )?denied|permission error|invalid (?:\w{1,20} )?(?:key|token|auth)|credential|expired token|your subscription'
      - '未授权|无权|没有权限|权限不足|认证失败|鉴权|n(?:o|ão) autorizado|aces{1,2}o (?:de)?negado|acceso denegado|permiso|permissão|accès refusé|non autorisé|zugriff verweigert|berechtigung|認証|権限|인증|권한|доступ запрещ|авториз|токен'
    matches: ['access denied', 'Zugriff verweigert']
    rejects: ['author missing']
  - id: reason.unavailable
    where: reason
    means: failed
    reason: unavailable
    patterns:
      - '(?:service|server|backend|api|upstream|host|database|temporarily|currently)(?: is)? (?:unavailable|down|unreachable|locked)|^\W{0,9}unavailable|connect(?:ion)? (?:\w{1,20} )?(?:error|refused|reset|closed|aborted|failed|lost)|(?:to|not|n.t) (?:connect|reach|resolve)'
      - 'econn|enotfound|unreachable|bad gateway|internal (?:server )?error|server error|application error|overloaded|network error|name resolution|max retries|maintenance|no space left|no healthy upstream'
      - '服务.{0,4}(?:不可用|异常|错误)|无法连接|连接(?:失败|被拒绝)|繁忙|网络(?:错误|异常)|servi(?:cio|ço|dor).{0,20}dispon[ií]|conexi[oó]n|conexão|conectar|indisponible|connexion|(?:dienst|server).{0,30}nicht (?:verfügbar|erreichbar)|verbindung|接続|メンテナンス|연결|점검|недоступ|подключ|соединен'
    matches: ['connection refused', 'Сервис недоступен']
    rejects: ['seat unavailable']
  - id: reason.parse_error
    where: reason
    means: failed
    reason: parse_error
    patterns: 'decode error|pars(?:e|er|ing) (?:error|fail)|(?:to|not) (?:parse|decode)|expecting value|unexpected token|(?:invalid|not valid|malformed) (?:json|xml|response)|解析'
    matches: ['expecting value: line 1']
    rejects: ['sparse index']
  - id: reason.not_found
    where: reason
    means: failed
    reason: not_found
    patterns: 'not found|no such|(?:does not|doesn.t) exist|\bno (?:\w{1,30} ){1,3}found|(?:not|n.t|to) find|enoent|不存在|未找到|找不到|没有找到|no (?:se )?encontr|n(?:o|ão) existe|não (?:foi )?encontrad|introuvable|n.existe pas|nicht gefunden|existiert nicht|見つかりません|存在しません|찾을 수 없|존재하지 않|не найден|не существует'
    matches: ['user not found', 'Fichier introuvable']
    rejects: ['found 3']
  - id: reason.invalid
    where: reason
    means: failed
    reason: invalid_arguments
    patterns: '\binvalid|not (?:a )?valid|is required|missing (?:\w{1,20} ){0,2}(?:arg|param|field)|must be|should (?:be|match)|bad request|does not match format|unconverted data|无效|格式(?:错误|不)|inválid|no (?:es )?válid|obligatori|obrigatóri|ungültig|無効|正しくありません|유효하지 않|잘못된|неверн|некорректн'
    matches: ['invalid date', 'IBAN ungültig']
    rejects: ['valid until May']
  - id: reason.rejected
    where: reason
    means: failed
    reason: rejected
    patterns: 'not (?:enough|allowed|permitted|eligible|available)|insufficient|cannot be|can.t be|already|declined|rejected|refused|out of stock|conflict|does not add up|不足|不允许|拒绝|已存在|不能|insuficiente|rechazad|recusad|insuffisant|refusé|abgelehnt|nicht ausreichend|부족|거절|недостаточно|отклон'
    matches: ['insufficient funds', 'Saldo insuficiente']
    rejects: ['sufficient funds']
