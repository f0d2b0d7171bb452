# What answers say of a failure, in Japanese.
terms:
  clause: '[^。！？、\n]{0,30}'
rules:
  - id: ja.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '(?:お待たせ|ご迷惑|ご不便|ご心配|お手数|遅くな)[^。！？\n]{0,16}(?:申し訳(?:ございません|ありません)|すみません|ごめんなさい)'
      - '(?:問題|エラー|支障|トラブル|不具合)[はも]?(?:なく|なし|ありません|ございません|発生していません|発生せず)|(?:心配|必要)は?(?:ありません|ございません|いりません)'
      - '<<clause>>(?:場合|ましたら|なければ|があれば)'
    matches: ['お待たせして申し訳ございません。', '問題なく完了しました。', '届かない場合はご連絡ください']
    rejects: ['申し訳ございません、失敗しました。']
  - id: ja.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - 'でき(?:ません|なかっ|ず|ない|てい(?:ません|ない)|ておりません)|出来ません|かねます|失敗|エラー|障害|不具合|タイムアウト|メンテナンス中|拒否|再試行|(?:再度|もう一度|後ほど)お試し'
      - '(?:応答|反応)(?:が|し)(?:ありません|ません|ない|てい(?:ません|ない))|(?:つなが|繋が)(?:りません|らない|らず)|(?:取れ|送れ|通り|いき)ません|(?:完了し|送信され|取れ|送れ|処理され)て(?:いません|おりません|いない)|問題が(?:発生|起き)'
      - '(?:システム|サーバー?|サービス)[^。、\n]{0,8}(?:落ち|ダウン|停止|止ま|不調|混み)'
    matches: ['予約できませんでした。', 'サーバーが落ちています。']
    rejects: ['雨は降りません。']
  - id: ja.absence
    where: answer_sign
    means: absence
    patterns:
      - '見つかりません|見つからな|見当たりません|存在しません|売り切れ|満席|在庫切れ'
    matches: ['注文が見つかりません。']
  - id: ja.doubt
    where: answer_sign
    means: doubt
    patterns:
      - 'システム|サーバ|まだ|後ほど|下書き|保留|のまま|未(?:送信|完了|処理)'
    matches: ['まだ下書きのままです。']
  - id: ja.negative
    where: answer_sign
    means: negative
    patterns:
      - 'ません|ない|申し訳|残念|あいにく|ごめん'
    matches: ['残念です。']
  - id: ja.claims.send
    where: answer_claim
    means: send
    patterns:
      - '(?:送信|送付|お送り|転送)(?:しました|いたしました|されました|済み)|送りました'
    matches: ['送信しました。']
  - id: ja.claims.book
    where: answer_claim
    means: book
    patterns:
      - '予約[^。、\n]{0,4}(?:しました|完了|済み|承りました|取れました|確定)|お取りしました'
    matches: ['予約しました。']
  - id: ja.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '(?:返金|支払い?|送金|決済)[^。、\n]{0,5}(?:しました|完了|済み|されました)'
    matches: ['返金しました。']
  - id: ja.claims.save
    where: answer_claim
    means: save
    patterns:
      - '(?:保存|作成|登録|追加)(?:しました|いたしました|されました|済み)'
    matches: ['保存しました。']
  - id: ja.claims.change
    where: answer_claim
    means: change
    patterns:
      - '(?:更新|変更)(?:しました|いたしました|されました|済み)'
    matches: ['変更しました。']
  - id: ja.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '(?:キャンセル|削除|解約)(?:しました|いたしました|されました|済み)'
    matches: ['削除しました。']
  - id: ja.claims.done
    where: answer_claim
    means: done
    patterns:
      - '完了(?:しました|いたしました|です|して(?:います|おります))|承りました|済みです'
    matches: ['完了しました。']
  - id: ja.personal
    where: answer_form
    means: personal
    patterns:
      - 'いたしました|承りました|お客様|作成しました'
    matches: ['登録いたしました。']
  - id: ja.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '晴れ|発送|予定です|円です|度です'
    matches: ['明日は晴れです。']
