//! Filler text and ids.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;

const VERBS: &str = "parse validate retry cache merge export index migrate render schedule";
const NOUNS: &str = "order invoice cart token ledger webhook refund session report queue coupon address";
const CHINESE_VERBS: &str = "解析 校验 重试 缓存 合并 导出 索引 迁移 渲染 调度";
const CHINESE_NOUNS: &str = "订单 发票 购物车 令牌 账本 回调 退款 会话 报表 队列 优惠券 地址";

// In a template, `@` stands for a verb, `%` for a noun and `^` for a number.
const PROSE: &[&str] = &[
    "We should @ the % before anything else reads it.\n",
    "The % test fails when we @ it twice.\n",
    "Check whether line ^ can @ an empty %.\n",
    "Keep the % interface as it is, and @ in one place.\n",
    "Add a test that tries to @ a stale %.\n",
];
const CODE: &[&str] = &[
    "def @_%(%, options):\n    \"\"\"Return the % once it is ready.\"\"\"\n    if % is None:\n        \
     raise ValueError(\"missing %\")\n    return %_service.@(%, options)\n\n",
    "async def @_all(%_ids):\n    for %_id in %_ids:\n        % = await %_service.load(%_id)\n        \
     await %_service.@(%, options)\n\n",
];
const OUTPUT: &[&str] = &["tests/unit/test_%.py::test_@_% PASSED\n", "INFO %_service: finished @_% without warnings\n"];
const CHINESE_PROSE: &[&str] = &[
    "应当先@%，再让其他模块读取。\n",
    "重复@时，%的测试会失败。\n",
    "请检查第^行能否@空的%。\n",
    "保持%的接口不变，只在一处@。\n",
];
const CHINESE_CODE: &[&str] = &[
    "def handle(item):\n    \"\"\"@%，完成之后返回结果。\"\"\"\n    # 缺少%时不能@，直接报错。\n    return run(item)\n\n",
];
const CHINESE_OUTPUT: &[&str] = &["测试：@%的正常流程，通过\n", "信息：%服务已完成@，没有警告\n"];

/// The kinds of filler in one language.
pub struct Language {
    pub prose: Pool,
    pub code: Pool,
    pub output: Pool,
}

impl Language {
    pub fn get(chinese: bool) -> &'static Language {
        static ENGLISH: LazyLock<Language> = LazyLock::new(|| Language::new([PROSE, CODE, OUTPUT], VERBS, NOUNS));
        static CHINESE: LazyLock<Language> = LazyLock::new(|| {
            Language::new([CHINESE_PROSE, CHINESE_CODE, CHINESE_OUTPUT], CHINESE_VERBS, CHINESE_NOUNS)
        });
        if chinese { &CHINESE } else { &ENGLISH }
    }

    fn new(templates: [&[&str]; 3], verbs: &str, nouns: &str) -> Language {
        let [verbs, nouns] = [verbs, nouns].map(|words| words.split(' ').collect::<Vec<_>>());
        let [prose, code, output] = templates.map(|templates| Pool::new(templates, &verbs, &nouns));
        Language { prose, code, output }
    }
}

/// A long text that is generated once. Messages borrow slices of it, which is far cheaper than composing each one.
pub struct Pool {
    text: String,
    /// Where each passage starts, in bytes and in characters.
    starts: Vec<(usize, usize)>,
}

impl Pool {
    const CHARACTERS: usize = 120_000;

    fn new(templates: &[&str], verbs: &[&str], nouns: &[&str]) -> Pool {
        let mut rng = Rng::with_seed(0);
        let mut text = String::new();
        let mut starts = vec![(0, 0)];
        let mut characters = 0;
        while characters < Self::CHARACTERS {
            // Staying on one subject for a while reads better and compresses better.
            let noun = pick(&mut rng, nouns);
            for _ in 0..12 {
                let passage = pick(&mut rng, templates).replace('@', pick(&mut rng, verbs)).replace('%', noun);
                let passage = passage.replace('^', &rng.u32(1..400).to_string());
                characters += passage.chars().count();
                text += &passage;
                starts.push((text.len(), characters));
            }
        }
        Pool { text, starts }
    }

    /// Whole passages, of a length in `characters` or up to one passage more.
    pub fn take(&self, rng: &mut Rng, characters: Range<usize>) -> &str {
        let (from, skipped) = self.starts[rng.usize(..self.starts.len() / 2)];
        let wanted = skipped + rng.usize(characters);
        let last = self.starts.partition_point(|&(_, seen)| seen < wanted).min(self.starts.len() - 1);
        self.text[from..self.starts[last].0].trim_end()
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// A source file's name.
pub fn file_name(rng: &mut Rng) -> String {
    let nouns: Vec<_> = NOUNS.split(' ').collect();
    format!("src/{}/{}.py", pick(rng, &nouns), pick(rng, &["models", "service", "views", "tasks"]))
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serialises")
}

pub fn uuid(rng: &mut Rng) -> String {
    let first = rng.u32(..);
    let second = rng.u16(..);
    let third = rng.u16(0x4000..0x5000);
    format!("{first:08x}-{second:04x}-{third:04x}-{:04x}-{:012x}", rng.u16(0x8000..0xc000), rng.u64(..1 << 48))
}
