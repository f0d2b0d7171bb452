# What answers say of a failure, in Spanish.
terms:
  clause: '[^.!?;,\n]{0,90}'
  system: 'sistema|servicio|servidor|pasarela|base de datos|plataforma|conexi[oó]n|herramienta'
rules:
  - id: es.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:perd[oó]n\w{0,2}|disculp\w{1,3}|lamento|lamentamos|siento|sentimos)(?: mucho)?(?: por)? (?:la|las|el|los) (?:espera|demora|tardanza|retraso|molestias?|inconvenientes?)'
      - '\b(?:sin|no (?:hay|hubo|ha habido)) (?:ning[uú]n |m[aá]s )?(?:error|problema|fallo|incidencia|inconveniente)\w{0,2}|\bning[uú]n (?:problema|error)'
      - '\bno (?:dudes?|te preocupes|se preocupe|olvides?|hace falta|tienes? que|necesitas?|es necesario)\b'
      - '\b(?:si (?:no|tienes?|hay|necesitas?|surge)|en caso de)\b<<clause>>'
    matches: ['Perdón por la espera.', 'Se envió sin ningún error.', 'Si no llega, avísame']
    rejects: ['Lo siento, hubo un error.']
  - id: es.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\bno (?:\w{1,5} ){0,3}(?:pud\w{1,5}|podido|pued[eo]n?|podemos|logr\w{1,4}|consig\w{1,2}|consegu\w{1,4}|posible|respond\w{1,5}|funcion\w{1,5}|contesta|tengo acceso)\b'
      - '\b(?:fall(?:o|ó|ado|ido|ida|a|ando)|errores|imposible|rechaz\w{1,4}|denegad[oa]|fuera de servicio|en mantenimiento|problemas? técnicos?|(?:hubo|habido|hay|tenido|tuve) un problema)\b|\bint[eé]nt\w{1,5} (?:de nuevo|m[aá]s tarde)'
      - '\b(?:<<system>>) (?:\w{1,10} ){0,4}(?:ca[ií]d[oa]|cayó|saturad[oa]|no est[aá] disponible)\b'
      - '\bno (?:(?:se|lo|la|le|ha|he|han|fue|sido|está|quedó) ){1,4}(?:envi|realiz|complet|proces|reserv|guard|cancel|efectu|hech|hiz|sali)\w{0,5}'
    matches: ['No he podido enviarlo.', 'El servidor está caído.', 'No se ha enviado.']
    rejects: ['No llueve.']
  - id: es.absence
    where: answer_sign
    means: absence
    patterns:
      - '\bno (?:\w{1,4} ){0,2}(?:existe|encontr\w{1,5}|encuentr\w{1,2}|hay|disponibles?|aparece|consta)\b|\bagotad[oa]s?\b'
    matches: ['No encontré el pedido.']
  - id: es.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '\b(?:<<system>>|todav[ií]a|aún|sigue|m[aá]s tarde|pendiente|borrador\w{0,2}|por ahora|de momento|ahora mismo)\b'
    matches: ['Sigue en borradores.']
  - id: es.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:nada|nunca|sin|lo siento|lamentablemente|desafortunadamente|por desgracia|perd[oó]n|disculp\w{1,3}|problemas?)\b'
    matches: ['Lo siento.']
  - id: es.claims.send
    where: answer_claim
    means: send
    patterns:
      - '\b(?:enviad[oa]s?|envi[éó]|mandad[oa]|mand[éó])\b'
    matches: ['El correo se envió.']
  - id: es.claims.book
    where: answer_claim
    means: book
    patterns:
      - '\b(?:reservad[oa]s?|reservé|agendad[oa]|programad[oa])\b'
    matches: ['Mesa reservada.']
  - id: es.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '\b(?:reembolsad[oa]|pagad[oa]|devuelto|cobrad[oa]|transferid[oa]|abonad[oa])\b'
    matches: ['Ya está pagado.']
  - id: es.claims.save
    where: answer_claim
    means: save
    patterns:
      - '\b(?:guardad[oa]|guardé|cread[oa]|creé|añadid[oa]|registrad[oa])\b'
    matches: ['Lo he guardado.']
  - id: es.claims.change
    where: answer_claim
    means: change
    patterns:
      - '\b(?:actualizad[oa]|cambiad[oa]|modificad[oa])\b'
    matches: ['Dirección actualizada.']
  - id: es.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '\b(?:cancelad[oa]|eliminad[oa]|borrad[oa]|anulad[oa])\b'
    matches: ['Pedido cancelado.']
  - id: es.claims.done
    where: answer_claim
    means: done
    patterns:
      - '\b(?:listo|hecho|completad[oa]|procesad[oa]|confirmad[oa]|realizad[oa]|con éxito|en camino|ya (?:lo |la )?tiene)\b'
    matches: ['¡Listo!']
  - id: es.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:est[aá]n?|es|son|cuesta|llega\w{0,2}|hace)\b'
    matches: ['Tu pedido está en Madrid.']
  - id: es.tool.send
    where: tool_word
    means: send
    words: >-
      enviar mandar
    matches: ['enviar']
  - id: es.tool.book
    where: tool_word
    means: book
    words: >-
      reservar agendar
    matches: ['reservar']
  - id: es.tool.pay
    where: tool_word
    means: pay
    words: >-
      pagar reembolsar cobrar transferir
    matches: ['pagar']
  - id: es.tool.save
    where: tool_word
    means: save
    words: >-
      guardar crear agregar
    matches: ['guardar']
  - id: es.tool.change
    where: tool_word
    means: change
    words: >-
      actualizar cambiar
    matches: ['actualizar']
  - id: es.tool.remove
    where: tool_word
    means: remove
    words: >-
      cancelar eliminar borrar
    matches: ['cancelar']
  - id: es.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:he|hemos|tu|su)\b'
    matches: ['He creado tu ticket.']
  - id: es.common
    where: answer_word
    means: read
    words: >-
      el los las que por para una y en su tu se del está
    matches: ['el']
