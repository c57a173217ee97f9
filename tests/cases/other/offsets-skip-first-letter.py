"""Writes a copy of deepset/tinyroberta-squad2 whose tokenizer splits on whitespace before ByteLevel,
as EuroEval PR 2173 says RobBERT's does.  python THIS FOLDER"""

import sys

from tokenizers import Tokenizer, processors
from tokenizers import pre_tokenizers as P
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, PreTrainedTokenizerFast

name = "deepset/tinyroberta-squad2"
AutoModelForQuestionAnswering.from_pretrained(name).save_pretrained(sys.argv[1])
b = Tokenizer.from_str(AutoTokenizer.from_pretrained(name).backend_tokenizer.to_str())
b.pre_tokenizer = P.Sequence([P.Whitespace(), P.ByteLevel(add_prefix_space=True), P.Punctuation()])
b.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=True, add_prefix_space=True)
PreTrainedTokenizerFast(
    tokenizer_object=b, pad_token="<pad>", unk_token="<unk>", cls_token="<s>", sep_token="</s>", model_max_length=512
).save_pretrained(sys.argv[1])
