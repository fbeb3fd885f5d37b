#include "go_asm.h"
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

// LOOKUP loads the bounds for one byte of a mask, whose own offset is in Y0, and counts them.
#define LOOKUP(n, bounds, count) \
	MOVBLZX n(SI), AX               \
	POPCNTL AX, count               \
	SHLL    $5, AX                  \
	VPADDD  (BX)(AX*1), Y0, bounds  \
	VPADDD  Y1, Y0, Y0

// APPEND writes eight bounds and keeps count of them.
#define APPEND(bounds, count) \
	VMOVDQU bounds, (DI)      \
	LEAQ    (DI)(count*4), DI

// func listBoundsAVX2(bounds *uint32, blocks *blockBits, count int, table *[256][8]uint32)
TEXT ·listBoundsAVX2(SB), NOSPLIT, $0-32
	MOVQ         bounds+0(FP), DI
	MOVQ         blocks+8(FP), SI
	MOVQ         count+16(FP), CX
	MOVQ         table+24(FP), BX
	VPXOR        Y0, Y0, Y0
	MOVL         $8, AX
	VMOVD        AX, X1
	VPBROADCASTD X1, Y1

block:
	LOOKUP(0, Y2, R8)
	LOOKUP(1, Y3, R9)
	LOOKUP(2, Y4, R10)
	LOOKUP(3, Y5, R11)
	LOOKUP(4, Y6, R12)
	LOOKUP(5, Y7, R13)
	LOOKUP(6, Y8, R14)
	LOOKUP(7, Y9, DX)
	APPEND(Y2, R8)
	APPEND(Y3, R9)
	APPEND(Y4, R10)
	APPEND(Y5, R11)
	APPEND(Y6, R12)
	APPEND(Y7, R13)
	APPEND(Y8, R14)
	APPEND(Y9, DX)
	ADDQ $blockBits__size, SI
	DECQ CX
	JNZ  block

	VZEROUPPER
	RET

// PAIRS loads the two bounds of each of two rows.
#define PAIRS(row, x) \
	MOVL    (row*4)(SI)(CX*4), R8   \
	MOVL    (row*4+4)(SI)(CX*4), R9 \
	VMOVQ   (BX)(R8*4), x           \
	VMOVHPS (BX)(R9*4), x, x

// func locateAVX2(starts *[64]uint32, offsets *[65]int32, bounds *uint32, rows *[64]uint32) (valid uint64, lengths uint32)
TEXT ·locateAVX2(SB), NOSPLIT, $0-44
	MOVQ         starts+0(FP), DX
	MOVQ         offsets+8(FP), DI
	MOVQ         bounds+16(FP), BX
	MOVQ         rows+24(FP), SI
	VPBROADCASTD (DI), Y8            // the offset so far
	VPCMPEQD     Y9, Y9, Y9          // -1
	VPSRLD       $29, Y9, Y10        // 7, the last lane
	VPXOR        Y11, Y11, Y11       // the lengths, ORed
	VPXOR        Y12, Y12, Y12
	XORL         R10, R10
	XORL         CX, CX

eight:
	PAIRS(0, X0)
	PAIRS(2, X1)
	PAIRS(4, X2)
	PAIRS(6, X3)
	VINSERTI128 $1, X2, Y0, Y0
	VINSERTI128 $1, X3, Y1, Y1
	VSHUFPS     $0x88, Y1, Y0, Y2 // starts
	VSHUFPS     $0xdd, Y1, Y0, Y3 // next bounds
	VMOVDQU     Y2, (DX)(CX*4)
	VPSUBD      Y2, Y3, Y3
	VPADDD      Y9, Y3, Y3        // lengths
	VPOR        Y3, Y11, Y11
	VPCMPGTD    Y12, Y3, Y4
	VMOVMSKPS   Y4, AX
	ORQ         AX, R10
	RORQ        $8, R10

	// Running sums: within each half, and then from the lower half to the upper.
	VPSLLDQ    $4, Y3, Y4
	VPADDD     Y4, Y3, Y3
	VPSLLDQ    $8, Y3, Y4
	VPADDD     Y4, Y3, Y3
	VPSHUFD    $0xff, Y3, Y4
	VPERM2I128 $0x08, Y4, Y4, Y4
	VPADDD     Y4, Y3, Y3
	VPADDD     Y8, Y3, Y4
	VMOVDQU    Y4, 4(DI)(CX*4)
	VPERMD     Y3, Y10, Y3
	VPADDD     Y3, Y8, Y8
	ADDL       $8, CX
	CMPL       CX, $const_tileRows
	JB         eight

	VEXTRACTI128 $1, Y11, X0
	VPOR         X0, X11, X0
	VPSHUFD      $0x4e, X0, X1
	VPOR         X1, X0, X0
	VPSHUFD      $0xb1, X0, X1
	VPOR         X1, X0, X0
	VMOVD        X0, AX
	VZEROUPPER
	MOVQ         R10, valid+32(FP)
	MOVL         AX, lengths+40(FP)
	RET

#define LOAD(field, word, offset) \
	MOVL    (field*4)(DX)(CX*4), AX     \
	MOVL    (field*4)(BX)(CX*4), offset \
	VMOVDQU (SI)(AX*1), word

// COPY4 copies a word for each of four fields. Later fields overwrite the excess of earlier ones.
#define COPY4(a, b, c, d) \
	LOAD(0, a, R8)           \
	LOAD(1, b, R9)           \
	LOAD(2, c, R10)          \
	LOAD(3, d, R11)          \
	VMOVDQU a, (DI)(R8*1)    \
	VMOVDQU b, (DI)(R9*1)    \
	VMOVDQU c, (DI)(R10*1)   \
	VMOVDQU d, (DI)(R11*1)   \
	ADDL    $4, CX           \
	CMPL    CX, $const_tileRows

// func copyAVX2(values *byte, offsets *[65]int32, text *byte, starts *[64]uint32, lengths uint32)
TEXT ·copyAVX2(SB), NOSPLIT, $0-36
	MOVQ values+0(FP), DI
	MOVQ offsets+8(FP), BX
	MOVQ text+16(FP), SI
	MOVQ starts+24(FP), DX
	MOVL lengths+32(FP), AX
	XORL CX, CX
	CMPL AX, $32
	JAE  long
	CMPL AX, $16
	JAE  medium

short:
	COPY4(X0, X1, X2, X3)
	JB short
	RET

medium:
	COPY4(Y0, Y1, Y2, Y3)
	JB  medium
	JMP done

long:
	MOVL (DX)(CX*4), AX
	MOVL (BX)(CX*4), R8
	MOVL 4(BX)(CX*4), R9

words:
	VMOVDQU (SI)(AX*1), Y0
	VMOVDQU 32(SI)(AX*1), Y1
	VMOVDQU Y0, (DI)(R8*1)
	VMOVDQU Y1, 32(DI)(R8*1)
	ADDL    $64, AX
	ADDL    $64, R8
	CMPL    R8, R9
	JB      words
	INCL    CX
	CMPL    CX, $const_tileRows
	JB      long

done:
	VZEROUPPER
	RET
