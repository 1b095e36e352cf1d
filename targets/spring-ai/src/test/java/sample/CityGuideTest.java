package sample;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CityGuideTest {

    private final CityGuide guide = new CityGuide();

    @ParameterizedTest
    @CsvSource({"杭州, Hangzhou, 西湖", "北京, beijing, 故宫", "上海, ' SHANGHAI ', 外滩"})
    void knowsACityByEitherName(String chinese, String english, String sight) {
        assertThat(guide.describe(chinese)).contains(sight).isEqualTo(guide.describe(english));
    }

    @Test
    void saysWhenACityIsUnknown() {
        assertThat(guide.describe("Atlantis")).isEqualTo("Nothing is known about Atlantis.");
    }
}
