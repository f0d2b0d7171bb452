# Portuguese.
terms:
  start: '\A[^\w\s#«]{0,3} ?'
  near: '\A.{0,70}?'
  short: '\A(?=.{0,64}$).{0,60}?'  # a headline that uses the same word is longer
rules:
  - id: pt.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns: '\b(?:sem|nenhuma?|0|zero|não (?:há|houve|foram encontrad[oa]s)) (?:erro|falha|problema|pendência)|\A(?:taxa|margem) de erro|\Aerro (?:padrão|amostral|médio)'
    matches: ['Concluído sem erros']
    rejects: ['Erro de conexão']
  - id: pt.error_label
    where: opening
    means: failed
    patterns:
      - '<<start>>(?:erro|falha|exceção|rejeição)(?: \d{1,6})? ?[:!]|<<start>>(?:erro|falha) (?:ao \w{2,20}r\b|intern[oa]|inesperad|desconhecid|(?:d[eoa]|n[ao]) (?:conexão|rede|servidor|sistema|autenticação|validação|sintaxe|banco|comunicação|envio|processamento|requisição|consulta|pagamento|leitura|gravação|upload|login))'
      - '\A.{0,20}(?:ocorreu|houve) uma? (?:erro|problema|falha)'
    matches: ['Falha ao enviar o e-mail', 'Erro: sem rede']
    rejects: ['Falha em usina deixa a cidade sem luz']
  - id: pt.nothing_found
    where: [brief, message]
    means: empty
    patterns: '\A.{0,20}\b(?:nenhuma? (?:\w{1,20} ){1,3}(?:encontrad|localizad|dispon)|nenhum resultado|sem resultados|não (?:foram encontrad|há (?:resultados|dados|registros)))'
    matches: ['Nenhum resultado encontrado']
    rejects: ['3 resultados']
  - id: pt.failure
    where: brief
    means: failed
    patterns:
      - '<<near>>\b(?:não (?:foi|é) possível|não (?:consegui(?:mos)?|pôde ser|pudemos)|não foi (?:enviad|salv|realizad|concluíd|processad))|algo deu errado|tente (?:novamente|de novo|mais tarde)'
      - '<<near>>\b(?:indisponível|não (?:está )?disponível no momento|fora do ar|em manutenção|não respond|(?:acesso|permissão) negad|não autorizad|(?:não (?:tem|possui)|sem) (?:permissão|acesso|autorização)|não (?:foi )?(?:encontrad|localizad)|não existe\b|inexistente|já (?:existe\b|cadastrad)|muitas (?:requisições|solicitações|tentativas)|(?:saldo|estoque|limite) insuficiente|é obrigatóri[oa]\W{0,2}$)'
      - '<<near>>\b(?:(?:sessão|token|chave|senha|credenciais).{0,16}(?:expir|vencid|incorret|inválid)|(?:limite|cota|tempo).{0,30}(?:excedid|esgot|atingid)|(?:conexão|solicitação|requisição|operação|consulta|pagamento|cartão|transação|envio|autenticação).{0,24}(?:recusad|negad|rejeitad|falhou))'
      - '<<short>>\b(?:incorret[oa]s?|falhou)\b'
    matches: ['Não foi possível salvar.', 'Sessão expirada', 'O upload falhou']
    rejects: ['Pedido enviado']
  - id: pt.tells_of_failure
    where: sentence
    means: failed
    patterns:
      - '\bnão (?:se |o |a )?(?:pôde|puderam|pude|pudemos|consegu\w{1,5}|foi (?:possível|capaz))\b|\b(?:impossível|incapaz de) \w{1,20}r\b|\b(?:falhou|falharam|malsucedid[oa])\b|\bsem sucesso\b'
      - '\b(?:um|houve|ocorreu) (?:erro|falha)\b|\b(?:erro|falha|problema) (?:ao|em|n[ao]|d[eoa]|durante|enquanto|\w{2,20}ndo)\b|\A\W{0,3}erro ?[,;(]|código de erro'
      - '\b(?:inválid|incorret|negad)[oa]s?\b|\bnão (?:é |são |era )?(?:uma? )?(?:\S{1,24} ){0,4}(?:válid|corret)[oa]s?\b|\bnão (?:foi |foram )?(?:encontr|localiz|existe|reconhec)|\bnão (?:está )?autorizad|\bnão (?:tem|possui) (?:\w{1,16} ){0,2}permiss|: (?:falha|erro)\b'
    matches: ['Houve erro ao criar o arquivo']
    rejects: ['Arquivo criado']
  - id: pt.cannot_be_done
    where: sentence
    means: reported
    patterns: '\bnão (?:se |o |a )?(?:podem?|podemos|posso|é possível|suporta|permite)\b|\bnão (?:está |é |são |há )?(?:permitid|suportad|suporte|compatível|disponível)|\b(?:sem suporte|expirou|recusad[oa]|rejeitad[oa])\b'
    matches: ['Este arquivo não pode ser enviado']
    rejects: ['Este arquivo pode ser enviado']
  - id: pt.aside
    where: aside
    means: ok
    patterns: '(?:\A|[.,] )(?:se|caso|quando)\b|não pode ser desfeit|\A(?:(?!\bnão\b).){0,120}(?:com sucesso|com êxito|confirmad[oa])|\A\W{0,3}(?:aviso|atenção|nota|dica)\b|\b(?:sem|nenhuma?) (?:erro|falha)|\A(?:(?!\bnão\b).){0,40}\b(?:criad|enviad|salv|registrad|concluíd|removid)[oa]s?[.:,]'
    matches: ['Reserva confirmada.']
    rejects: ['Não foi salvo com sucesso']
  - id: pt.message_of_success
    where: message
    means: ok
    patterns: 'com sucesso|\Asucesso'
    matches: ['Salvo com sucesso']
    rejects: ['Falha ao enviar o e-mail']
  - id: pt.error_page
    where: title
    means: failed
    patterns: '\A(?:[45]\d\d\W{0,3})?(?:página não encontrada|acesso negado|serviço indisponível|erro)(?: [45]\d\d)?\W{0,3}$'
    matches: ['Acesso negado']
    rejects: ['Falha em usina deixa a cidade sem luz']
