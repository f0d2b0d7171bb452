# What answers say of a failure, in Korean.
terms:
  clause: '[^.!?,\n]{0,30}'
rules:
  - id: ko.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '(?:기다리|불편|늦어|늦게|오래|번거롭)[^.!?\n]{0,16}(?:죄송|미안|사과)\w{0,6}'
      - '(?:문제|오류|에러|이상|차질)[는가도]? ?없\w{0,5}|걱정(?:하지)? ?(?:마|않으|안 하)\w{0,5}|필요[는가]? ?없\w{0,5}'
      - '<<clause>>(?:으면|시면|경우)'
    matches: ['기다리게 해서 죄송합니다.', '문제없이 처리했습니다.']
    rejects: ['죄송합니다, 실패했습니다.']
  - id: ko.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '수[가는]? ?없|못 ?(?:했|하|합|해|보냈|받|찾|드)|실패|오류|에러|장애|불가|시간 ?초과|점검 ?중|먹통|거부|거절|다시 시도'
      - '안 ?(?:됐|돼|되|됩|갔|나갔)|(?:되지|응답하지|작동하지) 않|응답이 없|문제가 (?:발생|생|있)'
      - '(?:시스템|서버|서비스)[^.!?\n]{0,8}(?:다운|죽|멈|중단|불안정)'
    matches: ['예약하지 못했습니다.', '아직 예약이 안 됐어요.']
    rejects: ['비는 오지 않습니다.']
  - id: ko.absence
    where: answer_sign
    means: absence
    patterns:
      - '존재하지 않|(?:결과|정보|내역|기록)[가이] 없|품절|매진|조회되지'
    matches: ['검색 결과가 없습니다.']
  - id: ko.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '시스템|서버|아직|나중에|잠시 후|임시 ?보관|보류|대기 중'
    matches: ['아직 임시 보관함에 있어요.']
  - id: ko.negative
    where: answer_sign
    means: negative
    patterns:
      - '않|없|죄송|미안|아쉽|안타깝|유감|문제'
    matches: ['죄송합니다.']
  - id: ko.claims.send
    where: answer_claim
    means: send
    patterns:
      - '보냈|보내 ?드렸|(?:전송|발송)(?:했|되었|됐|[이을]? 완료)'
    matches: ['메일을 보냈습니다.']
  - id: ko.claims.book
    where: answer_claim
    means: book
    patterns:
      - '예약(?:했|되었|됐|해 ?드렸|[이을]? ?(?:완료|확정))|잡아 ?(?:드렸|두었|뒀)'
    matches: ['예약이 완료되었습니다.']
  - id: ko.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '(?:환불|결제|송금|이체)(?:했|되었|됐|해 ?드렸|[이가을]? ?(?:완료|처리))'
    matches: ['환불되었습니다.']
  - id: ko.claims.save
    where: answer_claim
    means: save
    patterns:
      - '(?:저장|생성|등록|추가)(?:했|되었|됐)'
    matches: ['저장했습니다.']
  - id: ko.claims.change
    where: answer_claim
    means: change
    patterns:
      - '(?:변경|수정|업데이트)(?:했|되었|됐)'
    matches: ['변경했습니다.']
  - id: ko.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '(?:취소|삭제|해지)(?:했|되었|됐)'
    matches: ['취소되었습니다.']
  - id: ko.claims.done
    where: answer_claim
    means: done
    patterns:
      - '(?:완료|처리|확정|접수)(?:했|되었|됐|입니다|해 ?드렸)'
    matches: ['처리했습니다.']
  - id: ko.personal
    where: answer_form
    means: personal
    patterns:
      - '드렸|고객님|생성했'
    matches: ['예약해 드렸습니다.']
  - id: ko.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '맑|배송 ?중|예정입니다|[원도]입니다'
    matches: ['내일은 맑습니다.']
