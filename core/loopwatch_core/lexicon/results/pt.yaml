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
