# Spanish.
terms:
  start: '\A[^\w\s#«]{0,3} ?'
  near: '\A.{0,70}?'
  short: '\A(?=.{0,64}$).{0,60}?'  # a headline that uses the same word is longer
rules:
  - id: es.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns: '\b(?:sin|ningún|0|cero|no hay|no se (?:encontraron|detectaron|han encontrado|produjeron)) (?:error|fallo|problema|incidencia)|\A(?:tasa|margen) de error|\Aerror (?:estándar|de muestreo|medio|cuadrático|absoluto|relativo)'
    matches: ['Proceso terminado sin errores']
    rejects: ['Error de conexión']
  - id: es.error_label
    where: opening
    means: failed
    patterns:
      - '<<start>>(?:fallo|falla|excepción) ?[:!]|<<start>>(?:error|fallo) (?:al \w{2,20}r(?:se)?\b|interno|inesperado|desconocido|del? (?:conexión|red|servidor|sistema|autenticación|validación|sintaxis|base|permisos|formato|lectura|escritura)|en (?:la|el) \w{1,20}(?: de \w{1,20})?[:.])'
      - '\A.{0,20}(?:se (?:ha )?produ(?:cido|jo)|(?:ha )?ocurri(?:do|ó)|hubo) un (?:error|problema|fallo)'
    matches: ['Error al guardar el archivo', 'Se produjo un error.']
    rejects: ['Error humano causó el apagón']
  - id: es.nothing_found
    where: [brief, message]
    means: empty
    patterns: '\A.{0,20}\b(?:no (?:se )?(?:encontr\w{1,6}|han? encontrado|hay) (?:ning\w{2,3} )?(?:resultado|coincidencia|registro|dato|documento)|sin resultados|ningún resultado|no se encontraron)'
    matches: ['No se encontraron resultados']
    rejects: ['3 resultados']
  - id: es.failure
    where: brief
    means: failed
    patterns:
      - '<<near>>\b(?:no (?:se )?(?:pud(?:o|e|imos|ieron)|ha podido|hemos podido|logró)|no (?:fue|es|ha sido) posible|no se (?:envió|guardó|realizó|completó|procesó))\b|\A(?:no se puede|imposible) \w{2,20}r\b|algo (?:salió|ha (?:ido|salido)) mal'
      - '<<near>>\b(?:no (?:está |se encuentra )?disponible(?: en este| temporal| actual| por|\W{0,2}$|[.,])|no responde|fuera de servicio|en mantenimiento|(?:acceso|permiso) denegado|no autorizad|no tienes? (?:permiso|acceso|autorización)|no (?:fue )?encontrad|no se (?:encontró|encuentra|ha encontrado)|no existe\b|ya existe\b|no (?:es )?válid|demasiad[ao]s (?:solicitudes|peticiones|intentos)|(?:saldo|fondos|stock|permisos|crédito) insuficiente|es obligatorio\W{0,2}$|faltan? (?:el|los|un) (?:campo|parámetro))'
      - '<<near>>\b(?:(?:sesión|token|clave|contraseña|credenciales).{0,16}(?:expir|caduc|venci|incorrect)|(?:límite|cuota|tiempo).{0,30}(?:excedid|superad|agotad|alcanzad)|(?:excedi|supera|agot|alcanza)\w{1,3} (?:el|la|su|tu) (?:límite|cuota|tiempo)|(?:conexión|solicitud|operación|consulta|pago|tarjeta|transacción|envío|autenticación|descarga|carga).{0,24}(?:rechazad|denegad|fall[óia]))|(?:int[eé]nt\w{1,4}|vuelv[ae] a intentarlo) (?:de nuevo|nuevamente|más tarde)'
      - '<<short>>\b(?:inválid[oa]s?|incorrect[oa]s?|falló|ha fallado|fallid[oa])\b'
    matches: ['No se pudo enviar el correo.', 'La sesión ha caducado', 'Fecha inválida']
    rejects: ['El pedido está disponible']
  - id: es.tells_of_failure
    where: sentence
    means: failed
    patterns:
      - '\bno (?:se |lo |la |le )?(?:pud\w{1,5}|han? podido|hemos podido|logr\w{1,4}|consigui\w{1,4}|(?:fue|ha sido) (?:posible|capaz))\b|\b(?:imposible|incapaz de) \w{2,20}r(?:se|l[oa])?\b|\b(?:falló|fallaron|fallado|fallid[oa]|fracasó)\b'
      - '\bun (?:error|fallo)\b|\b(?:error|fallo|falla|problema) (?:al|en|de|del|durante|mientras|\w{2,20}ndo)\b|\A\W{0,3}error ?[,;(]|código de error'
      - '\b(?:inv[áa]lid|incorrect|erróne|denegad)[oa]s?\b|\bno (?:es |son |era )?(?:una? )?(?:\S{1,24} ){0,4}(?:válid|correct)[oa]s?\b|\bno (?:se )?(?:encontr|encuentra|han? encontrado|existe|reconoc)|\bno (?:está |estás )?autorizad|\bno (?:tienes?|dispone de) (?:\w{1,16} ){0,2}permiso|: (?:fallo|error)\b'
    matches: ['Fue imposible conectarse']
    rejects: ['Conexión establecida']
  - id: es.cannot_be_done
    where: sentence
    means: reported
    patterns: '\bno (?:se |lo |la |le )?(?:puede[sn]?|podemos|puedo|permiten?|admiten?|soportan?|es posible)\b|\bno (?:está |están |es |son )?(?:permitid|soportad|admitid|compatible|disponible)|\b(?:ha (?:caducado|expirado)|caducó|expiró|rechazad[oa])\b'
    matches: ['La entrada no puede anotarse']
    rejects: ['La entrada puede anotarse']
  - id: es.aside
    where: aside
    means: ok
    patterns: '\b(?:si|cuando|en caso de)\b|no se puede deshacer|\A(?:(?!\bno\b).){0,120}(?:correctamente|con éxito|exitosamente|confirmad[oa])|\A\W{0,3}(?:aviso|advertencia|atención|nota|consejo)\b|\b(?:sin|ningún) (?:error|fallo)|\A(?:(?!\bno\b).){0,40}\b(?:cread|enviad|guardad|registrad|completad|eliminad)[oa]s?[.:,]'
    matches: ['Reserva confirmada.']
    rejects: ['No se guardó correctamente']
  - id: es.message_of_success
    where: message
    means: ok
    patterns: 'correctamente|con éxito|exitos[oa]'
    matches: ['Guardado correctamente']
    rejects: ['Error al guardar el archivo']
  - id: es.error_page
    where: title
    means: failed
    patterns: '\A(?:[45]\d\d\W{0,3})?(?:página no encontrada|acceso denegado|servicio no disponible|error del servidor)(?: [45]\d\d)?\W{0,3}$'
    matches: ['Página no encontrada']
    rejects: ['Error humano causó el apagón']
