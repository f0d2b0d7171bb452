# Languages that no file here reads. A short text in one of them may be an error, so it is `unverified`.
# A user's own rules whose ids start with the language's code, as in `it.errore`, switch its rule off.
rules:
  - {id: unread.ar, where: script, means: unread, patterns: '[\u0600-\u06ff]{3}', matches: [حدث خطأ], rejects: [error]}
  - {id: unread.he, where: script, means: unread, patterns: '[\u0590-\u05ff]{3}', matches: [שגיאה], rejects: [error]}
  - {id: unread.el, where: script, means: unread, patterns: '[\u0386-\u03ce]{4}', matches: [Σφάλμα], rejects: [5 μm]}
  - {id: unread.hi, where: script, means: unread, patterns: '[\u0900-\u097f]{3}', matches: [त्रुटि], rejects: [error]}
  - {id: unread.th, where: script, means: unread, patterns: '[\u0e00-\u0e7f]{3}', matches: [ผิดพลาด], rejects: [error]}
  - {id: unread.other, where: script, means: unread, patterns: '[\u0530-\u058f\u0980-\u0dff\u0e80-\u10ff\u1200-\u137f\u1780-\u17ff]{3}',
     matches: [შეცდომა], rejects: [ошибка]}
  - {id: unread.uk, where: script, means: unread, patterns: '[а-я][іїєґ]|\b(?:помилка|вдалося)\b', matches: [Сервіс недоступний], rejects: [Сервис]}
  - {id: unread.vi, where: script, means: unread, patterns: '[\u1ea0-\u1ef9].{0,40} .{0,40}[\u1ea0-\u1ef9]|\b(?:lỗi|không)\b', matches: [Đã xảy ra lỗi], rejects: [Hà Nội]}
  - {id: unread.it, where: brief, means: unread, matches: [Impossibile salvare il file], rejects: [non-stop],
     patterns: '\b(?:errore|impossibile|(?:non )?è stat[oa]|non (?:è|riuscit[oa]|trovat[oa]|disponibile|valid[oa])|riprova|negato|scadut[oa]|fallit[oa]|nessun[oa]?|questo|sono)\b'}
  - {id: unread.nl, where: brief, means: unread, matches: [Het bestand is niet gevonden], rejects: [Van Gogh],
     patterns: '\b(?:niet|geen|fout|mislukt|wordt|zijn|ongeldige?|geweigerd|verlopen|opgeslagen)\b'}
  - {id: unread.pl, where: brief, means: unread, matches: [Nie udało się zapisać], rejects: [Nie wieder],
     patterns: '\b(?:się|błąd|został[ao]?|brak|nie (?:można|znaleziono|jest)|niedostępn\w|nieprawidłow\w)\b'}
  - {id: unread.cs, where: brief, means: unread, matches: [Došlo k chybě], rejects: [Praha],
     patterns: '\b(?:chyb[aě]|není|nelze|nepodařilo|nebyl[ao]?|byl[ao])\b'}
  - {id: unread.tr, where: brief, means: unread, matches: [Bir hata oluştu], rejects: [Ankara],
     patterns: '\b(?:hata|hatası|için|değil|lütfen|bulunamadı|başarı\w{2,4}|geçersiz|oluştu|reddedildi)\b'}
  - {id: unread.sv, where: brief, means: unread, matches: [Filen kunde inte sparas], rejects: [internet],
     patterns: '\b(?:inte|ikke|misslyckades|uppstod|fejl|ogiltigt?|ugyldig)\b'}
  - {id: unread.id, where: brief, means: unread, matches: [Gagal menyimpan berkas], rejects: [Jakarta],
     patterns: '\b(?:tidak|gagal|kesalahan|berhasil|dengan|untuk|silakan)\b'}
