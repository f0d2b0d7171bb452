# Signs of languages that no file here reads. An answer in one of them says nothing either way.
rules:
  - id: unread.common
    where: answer_word
    means: unread
    words: >-
      che non sono il è della stato stata riuscito het niet een ik uw geen tidak yang saya anda dan sudah bir ve için
      değil nie się jest został inte och är ikke jag jeg không của tôi đã nu și ei ole nem az
    matches: ['tidak']
  - id: unread.script
    where: answer_form
    means: unread
    patterns:
      - '(?-i:[\u0370-\u03ff\u0530-\u10ff\u1200-\u1dff]{3})'
      - '(?-i:[іїєґђћџўğışłśżąęřěůőűățșơưđ])'
    matches: ['تعذر الحجز', 'Не вдалося надіслати']
    rejects: ['It is sunny.', 'Не удалось']
