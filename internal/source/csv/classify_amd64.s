#include "textflag.h"

#define SPREAD(x, y) \
	VMOVD        AX, x \
	VPBROADCASTB x, y

// MATCH stores which of the 64 bytes in Y4 and Y5 equal those of wanted.
#define MATCH(wanted, offset) \
	VPCMPEQB  Y4, wanted, Y6 \
	VPCMPEQB  Y5, wanted, Y7 \
	VPMOVMSKB Y6, AX         \
	VPMOVMSKB Y7, BX         \
	MOVL      AX, offset(DI) \
	MOVL      BX, (offset+4)(DI)

// func classifyAVX2(out *classes, text *byte, blocks int, delimiter, quote byte) (ascii bool)
TEXT ·classifyAVX2(SB), NOSPLIT, $0-33
	MOVQ    out+0(FP), DI
	MOVQ    text+8(FP), SI
	MOVQ    blocks+16(FP), CX
	MOVBLZX delimiter+24(FP), AX
	SPREAD(X0, Y0)
	MOVBLZX quote+25(FP), AX
	SPREAD(X1, Y1)
	MOVL    $0x0d, AX
	SPREAD(X2, Y2)
	MOVL    $0x0a, AX
	SPREAD(X3, Y3)
	VPXOR   Y8, Y8, Y8

block:
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VPOR    Y4, Y8, Y8
	VPOR    Y5, Y8, Y8
	MATCH(Y0, 0)
	MATCH(Y1, 8)
	MATCH(Y2, 16)
	MATCH(Y3, 24)
	ADDQ    $64, SI
	ADDQ    $32, DI
	DECQ    CX
	JNZ     block

	VPMOVMSKB Y8, AX
	VZEROUPPER
	TESTL     AX, AX
	SETEQ     ascii+32(FP)
	RET
