# What answers say of a failure, in Portuguese.
terms:
  clause: '[^.!?;,\n]{0,90}'
  system: 'sistema|serviço|servidor|banco de dados|conexão|ligação|ferramenta'
rules:
  - id: pt.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:desculp\w{1,3}|perdão|lamento|sinto muito)(?: pel[oa]s?| [oa]s?) (?:espera|demora|atraso|transtornos?|inc[oô]modo|inconvenientes?)'
      - '\b(?:sem|não (?:há|houve|tem|teve)) (?:nenhuma? |qualquer )?(?:erro|problema|falha)s?|\bnenhum (?:problema|erro)'
      - '\bnão (?:hesite|se preocupe|esqueça|precisa|é (?:preciso|necessário))\b'
      - '\b(?:se (?:não|tiver|houver|precisar|você)|caso (?:não|tenha|haja|precise)|qualquer (?:problema|dúvida|erro))\b<<clause>>'
    matches: ['Desculpe a demora.', 'Enviado sem nenhum erro.']
    rejects: ['Desculpe, houve um erro.']
  - id: pt.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\bnão (?:\w{1,5} ){0,2}(?:consegu\w{1,4}|consigo|pude|pôde|posso|possível|respond\w{1,4}|funcion\w{1,4}|deu|rolou|tenho acesso)\b'
      - '\b(?:erros?|falh(?:a|as|ou|ando)|impossível|indisponível|fora do ar|em manutenção|recusad[oa]|recusou|deu errado|instabilidade|problemas? técnicos?|(?:houve|ocorreu|tive) um problema)\b|\btent\w{1,3} (?:novamente|de novo|mais tarde)'
      - '\b(?:<<system>>) (?:\w{1,10} ){0,4}(?:caiu|travou|em baixo|instável)\b'
      - '\bnão (?:(?:foi|foram|está|ficou) ){1,2}(?:envi|realiz|conclu|process|reserv|salv|cancel|efetu|feit|agend)\w{0,5}|\bnão saiu\b'
    matches: ['Não consegui enviar.', 'O sistema está fora do ar.']
    rejects: ['Não vai chover.']
  - id: pt.absence
    where: answer_sign
    means: absence
    patterns:
      - '\bnão (?:\w{1,4} ){0,2}(?:existe|encontr\w{1,4}|há|disponível|consta|achei)\b|\besgotad[oa]s?\b'
    matches: ['Não encontrei o pedido.']
  - id: pt.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '\b(?:<<system>>|ainda|continua|mais tarde|pendente|rascunhos?|por enquanto|no momento)\b'
    matches: ['Continua nos rascunhos.']
  - id: pt.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:não|nenhuma?|infelizmente|desculp\w{1,3}|lamento|sinto muito)\b'
    matches: ['Infelizmente.']
  - id: pt.claims.send
    where: answer_claim
    means: send
    patterns:
      - '\b(?:enviei|mandei|encaminhad[oa])\b'
    matches: ['Já enviei.']
  - id: pt.claims.book
    where: answer_claim
    means: book
    patterns:
      - '\b(?:reservei|agendei|marquei|marcad[oa])\b'
    matches: ['Consulta marcada.']
  - id: pt.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '\b(?:estornad[oa]|estornei|reembolsei|paguei|devolvid[oa]|(?:foi|está) pag[oa])\b'
    matches: ['O valor foi estornado.']
  - id: pt.claims.save
    where: answer_claim
    means: save
    patterns:
      - '\b(?:salvei|(?:foi|está) salv[oa]|criad[oa]|criei|adicionad[oa]|adicionei)\b'
    matches: ['Criei o chamado.']
  - id: pt.claims.change
    where: answer_claim
    means: change
    patterns:
      - '\b(?:atualizad[oa]|atualizei|alterad[oa]|alterei)\b'
    matches: ['Endereço atualizado.']
  - id: pt.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '\b(?:cancelei|excluíd[oa]|removid[oa]|apaguei)\b'
    matches: ['Cancelei o pedido.']
  - id: pt.claims.done
    where: answer_claim
    means: done
    patterns:
      - '\b(?:pronto|feit[oa]|concluíd[oa]|processad[oa]|efetuad[oa]|com sucesso|tudo certo|a caminho)\b'
    matches: ['Pronto!']
  - id: pt.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:é|são|estão|custa|chega\w{0,2}|faz)\b'
    matches: ['O saldo é positivo.']
  - id: pt.tool.book
    where: tool_word
    means: book
    words: >-
      marcar
    matches: ['marcar']
  - id: pt.tool.pay
    where: tool_word
    means: pay
    words: >-
      estornar
    matches: ['estornar']
  - id: pt.tool.save
    where: tool_word
    means: save
    words: >-
      salvar criar adicionar
    matches: ['salvar']
  - id: pt.tool.change
    where: tool_word
    means: change
    words: >-
      atualizar alterar
    matches: ['atualizar']
  - id: pt.tool.remove
    where: tool_word
    means: remove
    words: >-
      excluir apagar
    matches: ['excluir']
  - id: pt.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:seu|sua|criei|enviei|reservei)\b'
    matches: ['Criei o chamado.']
  - id: pt.common
    where: answer_word
    means: read
    words: >-
      não uma foi seu sua você com do da os já
    matches: ['não']
