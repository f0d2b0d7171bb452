# The names of fields, and the values of status fields. Names are compared in lower case, without `_`, `-` and spaces.
rules:
  - {id: field.success, where: field, means: success, matches: [issuccess], rejects: [successor],
     words: success ok succeeded successful issuccess issuccessful wassuccessful isok succes succès exito éxito sucesso
       erfolg erfolgreich успех успешно 成功 성공}
  - {id: field.failed, where: field, means: failed, matches: [iserror], rejects: [failures],
     words: iserror haserror haserrors failed timedout iserroredonprocessing}
  - {id: field.status, where: field, means: status, matches: [estado], rejects: [statement],
     words: status state outcome stat resultstatus responsestatus apistatus requeststatus ack estado statut etat état
       situacao статус 状态 狀態 状態 ステータス 상태}
  - {id: field.http, where: field, means: http, matches: [statuscode], rejects: [zipcode],
     words: statuscode httpstatus httpstatuscode httpcode cod responsecode}
  - {id: field.exit, where: field, means: exit, matches: [exitcode], rejects: [exit],
     words: returncode exitcode exitstatus rc}
  - {id: field.error, where: field, means: error, matches: [errormessage], rejects: [lasterror, standarderror],
     words: error errors err exception errormessage errormessages errormsg errordescription errortext errordetail
       errordetails errorinfo errorreason errorresponse errorsummary errorstring errorlist errorarray errstr errtext errdesc errormessagetext errorcause errorexplanation apierror apierrors odata.error
       parametererrors validationerrors validationerror fielderrors nonfielderrors usererrors fault faultstring
       errores erro erros erreur erreurs fehler fehlermeldung ошибка ошибки 错误 错误信息 錯誤 エラー 오류 에러}
  - {id: field.error_code, where: field, means: errno, matches: [errcode], rejects: [code],
     words: errcode errno errorcode errortype errorid errornum errornumber errorname errorclass errid errnum ret retcode subcode
       faultcode fehlercode 错误码 エラーコード 오류코드}
  - {id: field.code, where: field, means: code, matches: [code], rejects: [postcode],
     words: code resultcode reasoncode messagecode respcode rspcode codigo código код 代码 コード 코드}
  - {id: field.message, where: field, means: message, matches: [msg], rejects: [commitmessage],
     words: message messages msg errmsg detail details reason info information note notice statusmessage statusmsg
       statustext statusdescription retmsg returnmsg resultmsg resultmessage responsemessage respmsg
       responsetext resultdescription returnmessage longmessage shortmessage usermessage developermessage displaymessage
       messagetext reasontext statusdetail statusdetails statusreason mensaje mensagem
       detalle detalhe motivo raison nachricht meldung grund сообщение причина 消息 信息 原因 メッセージ 메시지}
  - {id: field.output, where: field, means: output, matches: [stderr], rejects: [std], words: stdout stderr logs}
  - {id: field.payload, where: field, means: payload, matches: [data], rejects: [date],
     words: result data output response body payload value responsedata responsebody executionresult toolresult
       tooloutput returnvalue resultado datos dados résultat resultat données ergebnis
       daten результат данные 结果 数据 結果 결과}
  - {id: field.hits, where: field, means: hits, matches: [rows], rejects: [row],
     words: results items hits documents docs matches records rows entries nodes edges chunks memories list features
       suggestions predictions resultados résultats resultats ergebnisse treffer результаты}
  - {id: field.log, where: field, means: log, matches: [loglevel], rejects: [login], words: level severity logger loglevel}
  - {id: field.verdict, where: field, means: verdict, matches: [valid], rejects: [value],
     words: valid isvalid warnings passed valido válido valide gültig}
  # An object that speaks of the reply, and may hold its status.
  - {id: field.header, where: field, means: header, matches: [meta], rejects: [headers],
     words: meta metadata header head responseheader responsemetadata baseresp request}
  # Words that explain a code, though in a record they describe the thing itself.
  - {id: field.caption, where: field, means: caption, matches: [desc], rejects: [design],
     words: description desc text cause explanation descripcion descricao beschreibung описание 描述}
  # What names a record, or a process whose failure a tool may be asked about.
  - {id: field.identity, where: field, means: identity, matches: [uuid, deployment], rejects: [city],
     words: id uuid name number key createdat created updatedat startedat finishedat completedat deployment job build
       pipeline workflow run task pod container release rollout payment transaction delivery shipment backup migration}
  # APIs link to their manual when they refuse a request.
  - {id: field.manual, where: field, means: manual, matches: [docsurl], rejects: [url],
     words: documentationurl docsurl docurl moreinfo helpurl}
  - {id: field.count, where: field, means: count, matches: [total], rejects: [totalprice],
     words: count total totalcount totalresults totalitems totalhits resultcount rowcount numfound nbhits}
  - {id: field.about, where: field, means: meta, matches: [requestid], rejects: [price],
     words: type title instance jsonrpc requestid reqid traceid correlationid logid timestamp time headers url
       path method query q keyword keywords term searchterm search filter filters params parameters sort sortby
       order orderby page pages perpage pagesize size limit offset start skip cursor nextcursor nextpage nextpagetoken
       nexttoken hasmore hasnext previous prev pagination paging pageinfo links took elapsed duration retryable
       retryafter hint suggestion next help traceback stack stacktrace tool toolname
       version apiversion command cmd args infocode object kind etag copyright attribution attributions license
       columns included input resolution typename @context generator link updated modified generatedat shards maxscore incompleteresults extensions}

  - {id: status.ok, where: status, means: ok, matches: [success], rejects: [pending],
     words: ok success succeeded successful completed done exito éxito exitoso sucesso succès succes erfolg erfolgreich
       успех успешно 成功 正常 성공 정상}
  - {id: status.no_error, where: status, means: no_error, matches: [none], rejects: [error],
     words: none null nil false no n/a na - noerror no_error no_errors undefined ninguno nenhum aucune aucun keine нет
       无 なし 없음}
  - {id: status.empty, where: status, means: empty, matches: [zero_results], rejects: [zero],
     words: empty zero_results no_results no_result no_match no_matches no_data no_content no_hits}
  # The state of a call, or of what it looked up.
  - {id: status.failed, where: status, means: reported, matches: [failed], rejects: [failover],
     words: failed failure fail timeout timed_out partial partial_failure unsuccessful declined refused invalid malformed fallido fallida fallo
       rechazado rechazada falha falhou recusado recusada échec echec échoué refusé fehlgeschlagen abgelehnt сбой
       неудача отклонено 失败 失敗 실패}
  - {id: status.error, where: status, means: failed, matches: [request_denied], rejects: [denied_boarding],
     words: error err errored exception fatal ng nok notok not_ok ko not_found notfound unauthorized unauthenticated
       forbidden permission_denied access_denied request_denied invalid_request bad_request invalid_argument
       invalid_input invalid_key over_query_limit over_daily_limit rate_limited throttled quota_exceeded
       resource_exhausted deadline_exceeded service_unavailable unprocessable_entity too_many_requests
       failed_precondition erro erreur fehler ошибка 错误 錯誤
       异常 エラー 오류 에러}
