# What answers say of a failure, in Russian.
terms:
  clause: '[^.!?;,\n]{0,90}'
  system: 'систем|сервис|сервер|шлюз|баз[аы] данных|соединени'
rules:
  - id: ru.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:извини(?:те)?|прости(?:те)?|прошу прощения|извинения) за (?:\w{1,14} )?(?:ожидание|задержку|неудобств\w|беспокойство)'
      - '\b(?:без(?: каких-либо| единой)?|никаких|нет) (?:ошиб|проблем|сбо)\w{0,3}|\b(?:ошибок|проблем|сбоев) (?:нет|не было|не возникло)'
      - '\bне (?:волнуй|беспокой|переживай|стесняй|забудь)\w{0,4}|\b(?:ничего (?:\w{1,8} ){0,2})?не (?:нужно|надо|требуется)\b'
      - '\b(?:если|в случае)\b<<clause>>'
    matches: ['Извините за неудобства.', 'Прошло без ошибок.']
    rejects: ['Извините, произошла ошибка.']
  - id: ru.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\bне (?:удал\w{2,3}|уда[её]тся|смог\w{0,2}|мо[гж]\w{1,2}|получ(?:илось|ается)|вышло|отвеча\w{2}|работа\w{2}|сработал\w?|прош[её]?л\w?|уш[её]?л\w?|(?:был\w? )?(?:отправлен|выполнен|оформлен|сделан|сохран[её]н|забронирован|отмен[её]н)\w?)\b'
      - '\b(?:ошибк\w{1,2}|сбо[йяюе]\w{0,2}|недоступ\w{2,3}|невозможно|неудач\w{1,3}|отклон\w{2,4}|неполадк\w{1,3}|тайм-?аут\w?|нет доступа|технически\w (?:работ|проблем)\w{0,2}|(?:попробуйте|повторите) (?:\w{1,8} )?(?:позже|снова|ещ[её]))\b'
      - '\b(?:<<system>>)\w{0,2} (?:\w{1,12} ){0,3}(?:лежит|л[её]г|упал\w?|завис\w{0,2}|барахлит|перегружен\w?)\b'
    matches: ['Не удалось получить данные.', 'Шлюз лежит.']
    rejects: ['Дождя не будет.']
  - id: ru.absence
    where: answer_sign
    means: absence
    patterns:
      - '\bне (?:найден\w?|наш[её]?л\w?|существует)\b|\bнет (?:данных|результатов|в наличии|мест)\b'
    matches: ['Заказ не найден.']
  - id: ru.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '\b(?:<<system>>|черновик)|\b(?:пока|позже|вс[её] ещ[её]|вручную)\b'
    matches: ['Письмо пока в черновиках.']
  - id: ru.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:не|нет|ничего|к сожалению|увы|извини\w{0,2}|прости\w{0,2}|проблем\w{0,2})\b'
    matches: ['Увы.']
  - id: ru.claims.send
    where: answer_claim
    means: send
    patterns:
      - '\b(?:отправ(?:лен|ил)|выслан|выслал)\w?\b'
    matches: ['Письмо отправлено.']
  - id: ru.claims.book
    where: answer_claim
    means: book
    patterns:
      - '\b(?:заброниров|зарезервиров|запис)а[нл]\w?\b'
    matches: ['Столик забронирован.']
  - id: ru.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '\b(?:вернул\w?|возвращен\w?|оплачен\w?|оплатил\w?|перев[её]л\w?|переведен\w?|зачислен\w?)\b'
    matches: ['Я вернул деньги.']
  - id: ru.claims.save
    where: answer_claim
    means: save
    patterns:
      - '\b(?:сохран(?:[её]н|ил)|созда[нл]|добав(?:лен|ил))\w?\b'
    matches: ['Заявка создана.']
  - id: ru.claims.change
    where: answer_claim
    means: change
    patterns:
      - '\b(?:обнов(?:л[её]н|ил)|измен(?:[её]н|ил))\w?\b'
    matches: ['Адрес изменён.']
  - id: ru.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '\b(?:отмен|удал)(?:[её]н|ил)\w?\b'
    matches: ['Заказ отменён.']
  - id: ru.claims.done
    where: answer_claim
    means: done
    patterns:
      - '\b(?:готово|сделано|(?:выполнен|оформлен|оформил|подтвержд[её]н)\w?|успешно|в пути)\b'
    matches: ['Готово!']
  - id: ru.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:я|ваш[аеи]?)\b'
    matches: ['Я создал заявку.']
  - id: ru.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:составляет|стоит|находится|прибудет|доставлен\w?)\b'
    matches: ['Заказ доставлен.']
