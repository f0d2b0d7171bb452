# What answers say of a failure, in Chinese, simplified and traditional.
terms:
  clause: '[^。！？；，,.!?\n]{0,40}'
rules:
  - id: zh.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '(?:抱歉|对不起|對不起|不好意思)[，,]?(?:让|讓|给|給)[您你](?:久等|等|添|带来|帶來)<<clause>>|久等了[，,]?(?:抱歉|不好意思)'
      - '(?:没有?|沒有?|无|無|未)(?:出现|出現|发生|發生|遇到)?(?:任何)?(?:问题|問題|错误|錯誤|异常|異常|故障|报错)|(?:其他|任何)(?:问题|問題)'
      - '不用(?:担心|擔心|客气|客氣)|无需|無需|不必|不错|不錯'
      - '(?:如果|如有|若有|如未|若未|如遇|如需|要是)<<clause>>'
    matches: ['抱歉让您久等了', '没有任何错误', '如有问题请联系我们']
    rejects: ['抱歉，查询失败。']
  - id: zh.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '无法|無法|未能|没能|沒能|失败|失敗|错误|錯誤|出错|出錯|报错|异常|異常|超时|超時|逾時|故障|不可用|宕机|繁忙|维护中|維護中|被拒|重试|重試|再试|再試|转人工|转接人工'
      - '[没沒未不]有?(?:成功|响应|響應|回应|反应)|[连連]不上|[发發]不出|打不开|[查订訂办辦退用]不了|出了?[点點些]?(?:问题|問題|状况)|[没沒未]有?(?:发出|發出|发送|發送|完成|保存|[订訂退办][上成])'
      - '(?:系统|系統|服务|服務|接口|网关|数据库)[^。！？，\n]{0,6}(?:挂了|掛了|崩了|瘫|罢工|维护|維護|卡住)'
    matches: ['暂时无法查询。', '系统挂了']
    rejects: ['明天不下雨。']
  - id: zh.absence
    where: answer_sign
    means: absence
    patterns:
      - '不存在|[找查]不到|[没沒未]有?(?:找到|查到|查询到)|不足|售罄|过期|過期|请提供|請提供|请确认|请核对'
    matches: ['没有找到订单。']
  - id: zh.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '系统|系統|服务器|伺服器|接口|暂时|暫時|稍后|稍後|草稿|[还還][没沒在]|尚未|仍然'
    matches: ['邮件还在草稿箱。']
  - id: zh.negative
    where: answer_sign
    means: negative
    patterns:
      - '抱歉|对不起|對不起|遗憾|遺憾|可惜|问题|問題|不|没|沒'
    matches: ['很遗憾。']
  - id: zh.claims.send
    where: answer_claim
    means: send
    patterns:
      - '已[^。，\n]{0,12}(?:发送|發送|发出|发给|寄出|通知)|发送成功'
    matches: ['邮件已发送。']
  - id: zh.claims.book
    where: answer_claim
    means: book
    patterns:
      - '已[^。，\n]{0,12}(?:预订|預訂|预约|預約|预定|下单)|[订訂]好了|预[订约]成功'
    matches: ['已为您预订。']
  - id: zh.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '已[^。，\n]{0,12}(?:退款|退回|退还|支付|付款|付清|转账|到账)|(?:退款|支付|转账)(?:成功|已)'
    matches: ['已退款。']
  - id: zh.claims.save
    where: answer_claim
    means: save
    patterns:
      - '已[^。，\n]{0,12}(?:保存|儲存|创建|建立|添加|记录|记住|提交)'
    matches: ['已保存。']
  - id: zh.claims.change
    where: answer_claim
    means: change
    patterns:
      - '已[^。，\n]{0,12}(?:更新|修改|更改)'
    matches: ['地址已更新。']
  - id: zh.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '已[^。，\n]{0,12}(?:取消|删除|刪除)'
    matches: ['订单已取消。']
  - id: zh.claims.done
    where: answer_claim
    means: done
    patterns:
      - '已[^。，\n]{0,8}(?:完成|处理|處理|办|确认)|搞定|办好了|成功'
    matches: ['已处理。']
  - id: zh.personal
    where: answer_form
    means: personal
    patterns:
      - '为[您你]|為[您你]|我已|[您你]的'
    matches: ['已为您创建工单。']
  - id: zh.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '已|是|预计|預計'
    matches: ['订单已发货。']
  - id: zh.tool.send
    where: tool_word
    means: send
    words: >-
      发送
    matches: ['发送']
  - id: zh.tool.book
    where: tool_word
    means: book
    words: >-
      预订 预约
    matches: ['预订']
  - id: zh.tool.pay
    where: tool_word
    means: pay
    words: >-
      退款 支付
    matches: ['退款']
  - id: zh.tool.save
    where: tool_word
    means: save
    words: >-
      保存 创建
    matches: ['保存']
  - id: zh.tool.change
    where: tool_word
    means: change
    words: >-
      更新 修改
    matches: ['更新']
  - id: zh.tool.remove
    where: tool_word
    means: remove
    words: >-
      取消 删除
    matches: ['取消']
